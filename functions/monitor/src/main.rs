fn main() -> std::process::ExitCode {
    tidemark_core::lambda::serve(tidemark_core::App::new(tidemark_core::Runtime::system()), tidemark_monitor::handle)
}
