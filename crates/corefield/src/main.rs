//! The `corefield` program.

fn main() -> std::process::ExitCode {
    corefield::cli::main(std::env::args_os())
}
