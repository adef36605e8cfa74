use tidemark_core::engine::App;
use tidemark_core::net::Runtime;

fn main() -> std::process::ExitCode {
    let monitor = tidemark_monitor::Monitor::default();
    tidemark_core::lambda::serve(App::new(Runtime::system()), async |app, config, event, deadline| {
        monitor.handle(app, config, event, deadline).await
    })
}
