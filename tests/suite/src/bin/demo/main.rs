//! `cargo demo`: the real handlers against the stand-ins, through a morning in which things go wrong.

mod audit;
mod clock;
mod narrator;
mod repairs;
mod sandbox;
mod scenes;
mod stage;
mod totals;

use std::error::Error;
use std::process::ExitCode;

use self::stage::Stage;

type Result<T> = std::result::Result<T, Box<dyn Error>>;

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    let outcome = match &Vec::from_iter(std::env::args().skip(1))[..] {
        [] => play().await,
        [word] if word == "sandbox" => sandbox::open(),
        _ => Err("use `cargo demo` for the story, or `cargo demo sandbox` for a shell with stand-ins".into()),
    };
    if let Err(error) = &outcome {
        eprintln!("error: {error}");
    }
    ExitCode::from(u8::from(outcome.is_err()))
}

async fn play() -> Result<()> {
    println!("Tidemark ships event logs to Loki. Here its real handlers poll stand-ins for Salesforce and a JSON");
    println!("API, and write to a stand-in Loki, all on 127.0.0.1. The clock is virtual, so nobody has to wait.");

    let mut stage = Stage::new()?;
    scenes::ordinary_files(&mut stage).await?;
    scenes::late_file(&mut stage).await?;
    scenes::crash_in_mid_file(&mut stage).await?;
    scenes::corrupt_checkpoint(&mut stage).await?;
    repairs::poison_page(&mut stage).await?;
    repairs::wild_watermark(&mut stage).await?;
    audit::silent_loss(&mut stage).await?;

    let totals = stage.totals();
    println!("\nTotals, from matching each row that the sources made with what a Loki query shows\n{totals}");
    if totals.is_exact() { Ok(()) } else { Err("Loki does not show every row exactly once".into()) }
}
