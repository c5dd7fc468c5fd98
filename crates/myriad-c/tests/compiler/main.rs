//! The compiler and the C library, judged by what their programs do when they run.

mod generated;
mod library;
mod linking;
mod support;
mod torture;
