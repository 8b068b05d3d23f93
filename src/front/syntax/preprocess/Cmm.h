// The macros that every file starts with: those of GHC's Cmm.h that need no heap, for a 32-bit word.
// None uses another, so a file may redefine any of them alone.

#define __CMMC__ 1
#define CMINUSMINUS 1

#define I8 bits8
#define I16 bits16
#define I32 bits32
#define I64 bits64
#define W_ bits32
#define P_ gcptr
#define F_ float32
#define D_ float64
#define L_ bits64
#define CInt bits32
#define CLong bits32
#define CBool bits8

#define SIZEOF_W 4
#define SIZEOF_VOID_P 4
#define SIZEOF_INT 4
#define SIZEOF_LONG 4
#define SIZEOF_FLOAT 4
#define SIZEOF_DOUBLE 8
#define WORD_SIZE_IN_BITS 32
#define W_SHIFT 2
#define W_MASK 3
#define NULL (0::bits32)

#define WDS(n) ((n) * 4)
#define BYTES_TO_WDS(n) ((n) / 4)
#define ROUNDUP_BYTES_TO_WDS(n) (((n) + 3) / 4)

#define TO_W_(x) %sx32(x)
#define TO_ZXW_(x) %zx32(x)
#define TO_I64(x) %sx64(x)
#define HALF_W_(x) %lobits16(x)
#define W_TO_INT(x) (x)
#define W_TO_LONG(x) (x)

#define Sp(n) bits32[Sp + (n) * 4]
#define Hp(n) bits32[Hp + (n) * 4]
#define Sp_adj(n) Sp = Sp + (n) * 4
#define Hp_adj(n) Hp = Hp + (n) * 4

#define ccall foreign "C"
#define STRING(name, text) section "rodata" { name: bits8[] text; }
#define cmpxchgW cmpxchg32

#define TAG_BITS 2
#define TAG_MASK 3
#define UNTAG(p) (p & ~3)
#define GETTAG(p) (p & 3)

#define RET_LBL(f) f##_ret
#define ENTRY_LBL(f) f##_entry

#if defined(DEBUG) || defined(USE_ASSERTS_ALL_WAYS)
#define ASSERT(c) if (c) { } else { foreign "C" _assertFail(__FILE__ "ptr", __LINE__) never returns; }
#else
#define ASSERT(c)
#endif

#ifdef DEBUG
#define DEBUG_ONLY(s) s
#else
#define DEBUG_ONLY(s)
#endif
