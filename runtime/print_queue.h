// What the rest of the runtime sees of print_queue.cmm.

#if WAITING_PRINT

struct Printing {
  // Where text goes, or 0 for the console.
  Channel *channel;
  Thread *drainer;
#if HOSTED
  // Firmware that does not call print_to then links none of these.
  W_ offer_char, print_piece, flush_queue;
#endif
};

static Printing printing;

// What a program calls by these names may wait. Within the runtime they stand for the leaves under those, which do not.
#define print_char leaf_print_char
#define print_str leaf_print_str
#define print_u32 leaf_print_u32
#define print_i32 leaf_print_i32
#define print_hex leaf_print_hex
#define format_char leaf_format_char
#define format_text leaf_format_text
#define format_u32 leaf_format_u32
#define format_i32 leaf_format_i32
#define format_u64 leaf_format_u64
#define format_i64 leaf_format_i64
#define format_bits32 leaf_format_bits32
#define format_bits64 leaf_format_bits64
#define format_f32 leaf_format_f32
#define format_f64 leaf_format_f64
#define format_shortest_f32 leaf_format_shortest_f32
#define format_shortest_f64 leaf_format_shortest_f64

#endif
