//! What a `secret` procedure leaves behind for its C caller to find.

use crate::linking::Firmware;
use crate::workspace::Workspace;

#[test]
fn a_secret_procedure_clears_its_scratch_registers_and_spill_slots() {
    let firmware = Firmware::new(Workspace::with(&["residue.c", "residue.cmm"]), "m4", "hard");
    for level in ["-O0", "-O1", "-O2", "-Os"] {
        for (modifier, left) in [("", "dirty dirty dirty"), ("secret", "clean clean clean")] {
            firmware.folder.succeed(&format!(
                "cmmc -c {level} -mcpu=cortex-m4 -mfloat-abi=hard -DMODIFIER={modifier} residue.cmm -o reverse.o"
            ));
            assert_eq!(firmware.output_with("residue.c", "reverse.o").trim_end(), left, "{level} {modifier}");
        }
    }
}
