//! The objects that hold one source's records of a span, by its sound manifests.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use jiff::civil::Date;
use jiff::tz::Offset;

use super::Blemish;
use super::survey::{Survey, Trust};
use super::walk::Walk;
use crate::destination::archive::{Archive, Listed, Place, folder_of_source};
use crate::model::Error;
use crate::model::time::TimeExt;
use crate::operate::health::source_named_in;
use crate::operate::state::Desk;

/// By how much a record may be dated after its manifest, and not be looked for by its object's name.
const MARGIN: Duration = Duration::from_hours(24);

/// An object, with the time of its manifest and the transforms that its records have been through.
pub(in crate::operate) type Wanted = (Listed, Timestamp, Arc<BTreeSet<String>>);
/// By day and folder, each in the order of its writing.
pub(in crate::operate) type Folders = BTreeMap<(Date, String), BTreeMap<String, Wanted>>;

/// In the source's own chains, those of its backfills, and those that they had under former names.
pub(in crate::operate) async fn objects_of(
    archive: &Archive,
    desk: &Desk<'_>,
    name: &str,
    span: &Range<Timestamp>,
    unsigned_until: Option<Timestamp>,
) -> Result<(Folders, Vec<Blemish>), Error> {
    let trust = &Trust { keys: Vec::from_iter(archive.public_key().await?.cloned()), unsigned_until };
    let mut survey = Survey::take(archive, (&*desk.store, &desk.bucket), &[folder_of_source(name)]).await?;
    let is_own = |key: &str| source_named_in(key) == name;
    survey.follow_renames(archive, trust, is_own).await?;
    let formers = survey.former.iter().filter(|(key, _)| is_own(key)).flat_map(|(_, former)| former.clone());
    let own = survey.chains.keys().filter(|key| is_own(key)).map(|key| (key.clone(), u64::MAX));
    let chains = BTreeMap::from_iter(formers.chain(own));
    let mut others = BTreeSet::from_iter(chains.keys().map(|key| source_named_in(key)));
    others.remove(name);
    let mut objects = survey.objects.clone();
    for other in others {
        objects.extend(archive.blobs.list(&folder_of_source(other), "").await?);
    }

    let day = |time| Offset::UTC.to_datetime(time).date();
    let places = objects.iter().filter_map(|name| Place::of(name));
    let in_span = places.filter(|place| (day(span.start)..=day(span.end)).contains(&place.day));
    let earliest = in_span.map(|place| place.written).fold(span.start, Ord::min).minus(MARGIN);
    let (mut folders, mut faults) = (Folders::new(), Vec::new());
    for (key, left_at) in &chains {
        let mut walk = Walk::new(archive, &survey, key, trust);
        while let Some(manifest) = walk.next().await?.filter(|manifest| manifest.at >= earliest) {
            if walk.is_in_doubt || manifest.number > *left_at {
                continue;
            }
            let transforms = Arc::new(manifest.notes(&survey.aliases));
            let overlaps = |it: &Listed| it.last >= span.start && it.first < span.end;
            for listed in manifest.objects.into_iter().filter(overlaps) {
                let Some(Place { day, folder, .. }) = Place::of(&listed.name) else { continue };
                let folder = folders.entry((day, folder.to_owned())).or_default();
                folder.insert(listed.name.clone(), (listed, manifest.at, transforms.clone()));
            }
        }
        faults.append(&mut walk.faults);
    }
    Ok((folders, faults))
}
