//! Instruction-level simulator of the Adapteva Epiphany.
