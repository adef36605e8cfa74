fn main() -> std::process::ExitCode {
    tidemark_core::lambda::serve_source(tidemark_limits::Limits)
}
