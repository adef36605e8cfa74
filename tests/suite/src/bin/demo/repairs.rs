//! The scenes in which an operator steps in, with the code behind the commands that they show.

use tidemark_core::operate::Flag;
use tidemark_standins::Fault;
use tidemark_standins::api::is_listing;

use crate::Result;
use crate::stage::{CRM, Stage};

pub(crate) async fn poison_page(stage: &mut Stage) -> Result<()> {
    stage.narrator.scene("A poison page");
    stage.narrator.say("A JSON API has 70 items on three pages, and cuts the second page short every time.");
    stage.publish_items(1..=70);
    let cut_short = Fault::alter(|reply| {
        if let Some((start, _)) = reply.body_text().split_once(r#""id":30,"#) {
            reply.body = start.to_owned().into();
        }
    });
    let poison = stage.api.traffic().fault_every(is_listing, cut_short);
    for _ in 0..3 {
        stage.poll_source(CRM).await?;
    }
    stage.narrator.say("This source allows three failures, so the page went to the quarantine and the feed went on.");
    show_flags(stage, &[Flag::PagesSkipped]).await?;

    stage.narrator.say("The vendor mends the page. The operator rewinds to the item before it, and clears the flag.");
    poison.remove();
    let moved = stage.app.state_set(&stage.config, CRM, "25").await?.remove(0);
    stage.narrator.command(&format!("state set {CRM} 25"));
    stage.narrator.output(&moved.effect);
    acknowledge(stage).await?;
    stage.poll_source(CRM).await?;
    show_flags(stage, &[]).await
}

pub(crate) async fn wild_watermark(stage: &mut Stage) -> Result<()> {
    const WILD: u32 = 999_999_999;
    stage.narrator.scene("A wild watermark");
    stage.narrator.say(&format!("One item has the id {WILD}. A cursor that followed it would never see item 71."));
    stage.publish_items(WILD..=WILD);
    stage.poll_source(CRM).await?;
    show_flags(stage, &[Flag::Held]).await?;

    stage.narrator.say("The operator dismisses the jump. The cursor never made it, so the next items arrive.");
    acknowledge(stage).await?;
    stage.publish_items(71..=80);
    stage.poll_source(CRM).await?;
    show_flags(stage, &[]).await
}

async fn acknowledge(stage: &Stage) -> Result<()> {
    let cleared = stage.app.state_ack(&stage.config, CRM).await?.remove(0).cleared;
    stage.narrator.command(&format!("state ack {CRM}"));
    stage.narrator.output(&format!("{CRM}: cleared {}.", cleared.join(", ")));
    Ok(())
}

/// Shows what the monitor sees, which must be what the story says.
async fn show_flags(stage: &Stage, expected: &[Flag]) -> Result<()> {
    let health = stage.app.health(&stage.config).await?;
    let feed = health.feeds.iter().find(|feed| feed.key == CRM).ok_or("the monitor does not see the feed")?;
    feed.causes.iter().for_each(|(flag, cause)| stage.narrator.flag(flag.as_str(), cause));
    if feed.flags.is_empty() {
        stage.narrator.flag("none", "the monitor finds the feed healthy");
    }
    if feed.flags == expected { Ok(()) } else { Err(format!("the flags should be {expected:?}").into()) }
}
