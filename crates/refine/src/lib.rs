//! Mixed-precision solver for symmetric positive definite systems.
