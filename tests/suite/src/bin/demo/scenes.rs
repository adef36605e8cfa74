//! The scenes. Every figure in them is read from the stand-ins or from a checkpoint.

use std::sync::Arc;

use tidemark_standins::loki::is_push;
use tidemark_standins::{Ending, Fault};
use tokio::sync::Notify;

use crate::Result;
use crate::stage::Stage;

pub(crate) async fn ordinary_files(stage: &mut Stage) -> Result<()> {
    stage.narrator.scene("Ordinary files");
    stage.narrator.say("Salesforce publishes an hour of Login and RestApi events. Each row becomes one entry in Loki.");
    stage.publish_file("Login", 8, 120);
    stage.publish_file("RestApi", 8, 900);
    stage.poll().await?;
    stage.narrator.say("Each event type has a cursor that remembers its place, so the next poll sends nothing.");
    stage.poll().await
}

pub(crate) async fn late_file(stage: &mut Stage) -> Result<()> {
    stage.narrator.scene("A file that surfaces late");
    stage.narrator.say("Salesforce creates two Login files but lists only one, and the cursor moves past both.");
    let late = stage.make_file("Login", 4, 45).hidden();
    let late = stage.salesforce.add_file(late);
    stage.publish_file("Login", 9, 150);
    stage.poll().await?;
    stage.narrator.say("The other appears behind the cursor. Each poll looks back for such files, and finds it.");
    stage.salesforce.reveal_file(&late);
    stage.poll().await
}

pub(crate) async fn crash_in_mid_file(stage: &mut Stage) -> Result<()> {
    const ROWS: u64 = 20_000;
    stage.narrator.scene("A crash in the middle of a file");
    stage.narrator.say(&format!("A file of {ROWS} rows arrives. The run is killed between a push and its commit."));
    stage.publish_file("RestApi", 9, ROWS);

    let (stored_before, accepted_before) = (stage.loki.stored_count(), stage.loki.accepted_count());
    let kill = Arc::new(Notify::new());
    // Runs after Loki has stored a push, and before Tidemark hears of it.
    let kill_past_halfway = Fault::alter({
        let (loki, kill) = (stage.loki.clone(), kill.clone());
        move |reply| {
            if loki.stored_count() - stored_before >= ROWS / 2 {
                reply.ending = Ending::Silent;
                kill.notify_one();
            }
        }
    });
    let hook = stage.loki.traffic().fault_every(is_push, kill_past_halfway);
    stage.poll_until_killed(kill.notified()).await?;
    hook.remove();

    let committed = stage.cursor("RestApi")?["open"][0]["rows"].as_u64().ok_or("no place in the file was committed")?;
    let resumption = format!("Loki is ahead of the cursor, which says row {committed}. The next poll resumes there.");
    stage.narrator.say(&resumption);
    stage.poll().await?;
    let resent = (stage.loki.accepted_count() - accepted_before) - (stage.loki.stored_count() - stored_before);
    stage.narrator.say(&format!("{resent} rows were sent again, byte for byte the same, so Loki shows each once."));
    Ok(())
}

pub(crate) async fn corrupt_checkpoint(stage: &mut Stage) -> Result<()> {
    const JUNK: &str = r#"{"last_created":"junk"}"#;
    stage.narrator.scene("A corrupt checkpoint");
    stage.narrator.say(&format!("Someone edits the stored Login cursor to {JUNK}, and a new file arrives."));
    stage.overwrite_cursor("Login", JUNK)?;
    stage.publish_file("Login", 10, 135);
    stage.poll().await?;
    let checkpoint = stage.checkpoint("Login")?;
    let cause = checkpoint["cursor_reset"]["detail"].as_str().ok_or("the corrupt cursor raised no flag")?;
    stage.narrator.flag("cursor_reset", cause);
    stage.narrator.say("The feed fell back to its last good cursor, raised a flag for the operator, and went on.");
    Ok(())
}
