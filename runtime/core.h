// The registers of the core that both an image and libcmmrt.a use.

volatile struct SystemControlBlock {
  W_ cpu_id;
  W_ interrupt_control;
  W_ others[4];
  W_ handler_priorities[3];
  W_ more[25];
  W_ coprocessor_access;
};

const SystemControlBlock *SCB = 0xe000ed00;
const PEND_PENDSV = 1 << 28;
// In the last of `handler_priorities`.
const PENDSV_LOWEST = 0xff << 16;
// Full access to coprocessors 10 and 11.
const FPU_ACCESS = 0xf << 20;

volatile struct InterruptController {
  W_ enable[64];
  W_ pend[128];
  W_ priorities[124];
};

const InterruptController *NVIC = 0xe000e100;
