//! Hands a page's items to the engine.

use jiff::Timestamp;
use tidemark_core::engine::{Changes, Feed, Steps, Taken};
use tidemark_core::model::Fault;

use super::item::Errand;
use super::{Item, Items, Text};
use crate::api::{Api, Ask};

impl<'a> Items<'a> {
    /// Hands over those of its items that are `wanted`. It is the reply to `ask`; `stamp` is the time of last resort.
    /// An item that `is_restated` is no news, whatever has changed in it.
    pub(crate) async fn hand_over<F: Feed>(
        &self,
        (wanted, is_restated): (&[&Item<'a>], impl Fn(&Item<'_>) -> bool),
        (api, ask, stamp): (&Api, &Ask, Timestamp),
        steps: &mut Steps<'_, F>,
        mut was_new: impl FnMut(&Item<'_>),
    ) -> Result<(), Fault> {
        let changes = |item: &Item<'_>| is_restated(item).then_some(Changes::AreNoise).or(api.changes.get().copied());
        // Twice at most.
        while let Some(changed) = self.offer((wanted, &changes), (api, stamp), steps, &mut was_new) {
            let changes = meaning_of(changed, api, ask).await?;
            api.changes.get_or_init(|| changes);
        }
        Ok(())
    }

    /// The same, but only up to the first item that has changed in a way that `changes` gives no meaning to. When the
    /// page is offered again, what has been taken is passed.
    pub(crate) fn offer<'w, F: Feed>(
        &self,
        (wanted, changes): (&[&'w Item<'a>], impl Fn(&Item<'_>) -> Option<Changes>),
        (api, stamp): (&Api, Timestamp),
        steps: &mut Steps<'_, F>,
        mut was_new: impl FnMut(&Item<'_>),
    ) -> Option<&'w Item<'a>> {
        let borrowed = self.items.iter().find_map(Item::time).unwrap_or(stamp);
        steps.turn_page();
        wanted.iter().copied().find(|item| {
            let taken = item.hand_over(Errand::Deliver(changes(item)), (api, borrowed), steps);
            if taken == Taken::New {
                was_new(item);
            }
            taken == Taken::Changed
        })
    }
}

impl Item<'_> {
    /// What would become of an item that has a key and a mark, and shares them with no other.
    pub(crate) fn compare<F: Feed>(&self, api: &Api, steps: &mut Steps<'_, F>) -> Taken {
        steps.turn_page();
        self.hand_over(Errand::Compare, (api, steps.now()), steps)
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
