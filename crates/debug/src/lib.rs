//! A source-level debugger for simulated Epiphany programs.
