//! Simulator of the Movidius Myriad 1 and 2.
