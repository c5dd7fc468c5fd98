//! Builds and locates the Epiphany cross compiler and its libraries.
