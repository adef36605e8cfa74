fn main() -> std::process::ExitCode {
    tidemark_core::lambda::serve(
        tidemark_core::engine::App::new(tidemark_core::net::Runtime::system()),
        tidemark_monitor::handle,
    )
}
