fn main() -> std::process::ExitCode {
    tidemark_core::lambda::serve(tidemark_audit::app(tidemark_core::net::Runtime::system()), tidemark_audit::handle)
}
