//! Checking the archive, and sending what it holds once more.

mod finding;
mod restore;
mod survey;
mod verify;
mod walk;

pub(super) use self::finding::{Folders, Wanted, objects_of};
pub use self::restore::{Restoration, Restored};
pub use self::verify::{AcceptedBreak, Blemish, Inspection, Verification};
use crate::config::{Config, Need};
use crate::destination::archive::Archive;
use crate::engine::App;
use crate::model::Error;

impl App {
    /// The public half of the key that signs the manifests, in PEM form.
    pub async fn archive_key(&self, config: &Config) -> Result<String, Error> {
        let signer = self.open_archive(config, Need::Archive).await?.signer;
        let unsigned = || Error::Usage("the archive is not signed; set `archive.signing_key` or `kms_key`".to_owned());
        Ok(signer.ok_or_else(unsigned)?.public_key().await?.to_pem())
    }

    /// With [`Need::ArchivePlace`] it has no signer.
    pub(super) async fn open_archive(&self, config: &Config, need: Need<'_>) -> Result<Archive, Error> {
        let archive = self.archive(&self.resolve_at_leisure(config, &[need]).await?).await;
        let none = || Error::Usage("the config has no `archive:` block; add one that says where it is".to_owned());
        let archive = archive.ok_or_else(none)?;
        Ok(Archive { signer: archive.signer.filter(|_| matches!(need, Need::Archive)), ..archive })
    }
}
