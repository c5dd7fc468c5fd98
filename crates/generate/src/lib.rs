//! Generates text with a decoder on the simulated EPU.
