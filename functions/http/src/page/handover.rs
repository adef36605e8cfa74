//! Hands a page's items to the engine.

use jiff::Timestamp;
use tidemark_core::{Changes, Fault, Feed, Steps, Taken};

use super::{Item, Items, Text};
use crate::api::{Api, Ask};

impl<'a> Items<'a> {
    /// Hands over those of its items that are `wanted`. It is the reply to `ask`; `stamp` is the time of last resort.
    pub(crate) async fn hand_over<F: Feed>(
        &self,
        wanted: &[&Item<'a>],
        (api, ask, stamp): (&Api, &Ask, Timestamp),
        steps: &mut Steps<'_, F>,
        mut was_new: impl FnMut(&Item<'_>),
    ) -> Result<(), Fault> {
        let borrowed = self.items.iter().find_map(Item::time).unwrap_or(stamp);
        // Twice at most. The second time, what the first has taken is passed.
        loop {
            steps.turn_page();
            let changed = wanted.iter().find(|item| {
                let taken = item.hand_over(api, borrowed, steps);
                if taken == Taken::New {
                    was_new(item);
                }
                taken == Taken::Changed
            });
            let Some(changed) = changed else { return Ok(()) };
            let changes = meaning_of(changed, api, ask).await?;
            api.changes.get_or_init(|| changes);
        }
    }
}

/// Asks for the page again. If the item has changed once more, it is only written differently each time.
async fn meaning_of(changed: &Item<'_>, api: &Api, ask: &Ask) -> Result<Changes, Fault> {
    let reply = api.send(ask).await?;
    if !reply.status().is_success() {
        return Err(api.refusal(&reply));
    }
    let text = Text::of(&reply);
    let page = Items::parse(&text, api)?;
    let name = changed.digest(api, Changes::AreNoise);
    let namesakes = || page.items.iter().filter(|item| item.digest(api, Changes::AreNoise) == name);
    let is_noise = namesakes().next().is_some() && !namesakes().any(|item| item.says_the_same_as(changed));
    Ok(if is_noise { Changes::AreNoise } else { Changes::AreRecords })
}
