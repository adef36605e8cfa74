//! A newer API version has more fields. Where a row is known by its content, a reread must ask for the fields that
//! the first read had, or it would take every row for a new one.

use jiff::Timestamp;
use tidemark_core::model::Fault;
use tidemark_core::source::window::{Window, WindowReader};

use crate::notes::{Former, Notes};
use crate::object::Object;

/// The default of the releases whose cursors name no version.
const UNNAMED: u32 = 62;

/// Notes where the version changed.
pub(crate) fn note_change<R: WindowReader<Notes = Notes>>(object: &Object, window: &mut Window<'_, '_, R>) {
    if object.config.is_keyed {
        return;
    }
    let (in_use, until, done) = (object.client.api_version(), window.from(), window.done_below());
    let notes = window.notes();
    let api_version = notes.api_version.replace(in_use).or(object.client.chosen_api_version()).unwrap_or(UNNAMED);
    if api_version != in_use {
        notes.former.get_or_insert(Former { api_version, until });
    }
    notes.former.take_if(|former| former.until <= done);
}

/// For a reread that starts among rows which the former version gave: the object as that describes it, and their end.
pub(crate) async fn as_first_read<R>(
    object: &Object,
    window: &mut Window<'_, '_, R>,
) -> Result<Option<(Object, Timestamp)>, Fault>
where
    R: WindowReader<Notes = Notes>,
{
    let former = window.notes().former;
    match former {
        Some(Former { api_version, until }) if window.is_reread() && window.from() < until => {
            Ok(object.at_version(api_version).await?.map(|object| (object, until)))
        }
        _ => Ok(None),
    }
}
