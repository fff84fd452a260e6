//! Compiled kernels on disk. Any failure here only means compiling again.
//!
//! A file is named after the hash of everything that the kernel was made from. It holds a checksum
//! over that hash and the image, and then the image, and appears whole, by a rename. Images are code,
//! so only a file that nobody but this user can have written is read.

use std::fs::{File, Metadata};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use sha2::{Digest, Sha256};

/// One kernel's place in the cache.
pub(crate) struct Entry {
    folder: PathBuf,
    name: String,
}

impl Entry {
    /// The entry for a kernel made from `parts`, unless the cache is switched off.
    pub fn new<'a>(parts: impl IntoIterator<Item = &'a str>) -> Option<Self> {
        let folder = match std::env::var_os("BATCHLIN_CACHE_DIR") {
            Some(folder) if folder.is_empty() => return None,
            Some(folder) => folder.into(),
            None => dirs::cache_dir()?.join("batchlin"),
        };
        Some(Self::within(folder, parts))
    }

    fn within<'a>(folder: PathBuf, parts: impl IntoIterator<Item = &'a str>) -> Self {
        let hash = parts
            .into_iter()
            .fold(Sha256::new(), |hash, part| hash.chain_update(part).chain_update([0]));
        Self { folder, name: format!("{:x}", hash.finalize()) }
    }

    pub fn read(&self) -> Option<Vec<u8>> {
        let (mut file, mut bytes) = (File::open(self.folder.join(&self.name)).ok()?, Vec::new());
        file.metadata().ok().filter(is_own)?;
        file.read_to_end(&mut bytes).ok()?;
        let (checksum, image) = bytes.split_first_chunk()?;
        (*checksum == self.checksum(image)).then(|| image.to_vec())
    }

    pub fn write(&self, image: &[u8]) -> io::Result<()> {
        create_private(&self.folder)?;
        let mut file = tempfile::NamedTempFile::new_in(&self.folder)?;
        file.write_all(&self.checksum(image))?;
        file.write_all(image)?;
        file.persist(self.folder.join(&self.name))?;
        Ok(())
    }

    fn checksum(&self, image: &[u8]) -> [u8; 32] {
        Sha256::new().chain_update(&self.name).chain_update(image).finalize().into()
    }
}

#[cfg(unix)]
fn is_own(file: &Metadata) -> bool {
    use std::os::unix::fs::MetadataExt;
    // SAFETY: `geteuid` has no preconditions.
    file.uid() == unsafe { libc::geteuid() } && file.mode() & 0o022 == 0
}

/// The user's cache folder is theirs alone.
#[cfg(not(unix))]
fn is_own(_: &Metadata) -> bool {
    true
}

fn create_private(folder: &Path) -> io::Result<()> {
    let mut builder = std::fs::DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder.recursive(true).create(folder)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_whole_file_of_the_same_kernel_is_read() {
        let root = tempfile::tempdir().unwrap();
        let entry = |parts: [&'static str; 2]| Entry::within(root.path().join("cache"), parts);
        let (ours, other) = (entry(["ab", "c"]), entry(["a", "bc"]));
        ours.write(b"image").unwrap();
        assert_eq!(ours.read().unwrap(), b"image");
        assert_eq!(other.read(), None);

        let bytes = std::fs::read(ours.folder.join(&ours.name)).unwrap();
        std::fs::write(other.folder.join(&other.name), &bytes).unwrap();
        assert_eq!(other.read(), None);
        for len in [0, 5, bytes.len() - 1] {
            std::fs::write(ours.folder.join(&ours.name), &bytes[..len]).unwrap();
            assert_eq!(ours.read(), None);
        }
    }

    #[test]
    fn writers_that_race_never_show_a_part_of_a_file() {
        let root = tempfile::tempdir().unwrap();
        let (entry, image) = (Entry::within(root.path().join("cache"), ["a"]), vec![7; 1 << 16]);
        std::thread::scope(|scope| {
            for _ in 0..8 {
                scope.spawn(|| {
                    for _ in 0..20 {
                        entry.write(&image).unwrap();
                        assert_eq!(entry.read().as_ref(), Some(&image));
                    }
                });
            }
        });
        assert_eq!(entry.folder.read_dir().unwrap().count(), 1);
    }

    #[test]
    fn a_folder_that_cannot_be_written_is_skipped() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let entry = Entry::within(file.path().join("cache"), ["a"]);
        assert!(entry.write(b"image").is_err() && entry.read().is_none());
    }

    #[test]
    #[cfg(unix)]
    fn the_cache_is_private_to_its_user() {
        use std::os::unix::fs::PermissionsExt;
        let root = tempfile::tempdir().unwrap();
        let entry = Entry::within(root.path().join("cache"), ["a"]);
        let file = entry.folder.join(&entry.name);
        entry.write(b"image").unwrap();
        for path in [&entry.folder, &file] {
            assert_eq!(path.metadata().unwrap().permissions().mode() & 0o077, 0);
        }
        std::fs::set_permissions(&file, PermissionsExt::from_mode(0o666)).unwrap();
        assert_eq!(entry.read(), None);
        entry.write(b"image").unwrap();
        assert_eq!(entry.read().unwrap(), b"image");
    }
}
