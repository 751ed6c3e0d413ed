//! Finds the machine's own policy, and checks that only root can change it.

use std::path::{Path, PathBuf};

use crate::Error;
use crate::text_file::is_absent;

/// No flag or variable moves this.
const PATH: &str = "/etc/lazaret/policy.toml";

pub(super) fn find() -> Result<Option<PathBuf>, Error> {
    find_at(Path::new(PATH), Path::new("/"), 0)
}

/// `owner` must own the file and each folder above it, as far up as `top`.
fn find_at(file: &Path, top: &Path, owner: u32) -> Result<Option<PathBuf>, Error> {
    let unreadable = |error| Error::in_file(file, format_args!("cannot read it: {error}"));
    // If the folder is a link that leads nowhere, the policy is unreadable and not absent.
    if is_absent(file) && file.parent().is_none_or(|folder| is_absent(folder) || folder.exists()) {
        return Ok(None);
    }
    let real = file.canonicalize().map_err(unreadable)?;
    for path in file.ancestors().chain(real.ancestors()).filter(|path| path.starts_with(top)) {
        if let Some(fault) = fault_in(&path.metadata().map_err(unreadable)?, owner) {
            return Err(Error::in_file(
                path,
                format_args!("{fault}, so others could change the system's policy"),
            ));
        }
    }
    Ok(Some(file.to_owned()))
}

#[cfg(unix)]
fn fault_in(metadata: &std::fs::Metadata, owner: u32) -> Option<&'static str> {
    use std::os::unix::fs::MetadataExt;
    let is_writable =
        (metadata.mode() & 0o022 != 0).then_some("its group or everyone can write it");
    is_writable.or((metadata.uid() != owner).then_some("root does not own it"))
}

#[cfg(not(unix))]
fn fault_in(_: &std::fs::Metadata, _: u32) -> Option<&'static str> {
    Some("who can write it is checked only on Unix")
}

#[cfg(all(test, unix))]
mod tests {
    use std::fs::{self, Permissions};
    use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};

    use super::*;

    #[test]
    fn only_a_file_that_nobody_else_can_change_is_taken() {
        let folder = tempfile::tempdir().unwrap();
        let top = folder.path().canonicalize().unwrap();
        let (file, owner) = (top.join("etc/policy.toml"), top.metadata().unwrap().uid());
        let chmod = |name: &str, mode| {
            fs::set_permissions(top.join(name), Permissions::from_mode(mode)).unwrap()
        };
        let refusal = |owner| find_at(&file, &top, owner).unwrap_err().to_string();
        assert_eq!(find_at(&file, &top, owner), Ok(None));

        for name in ["etc", "open"] {
            fs::create_dir(top.join(name)).unwrap();
            fs::write(top.join(name).join("policy.toml"), "").unwrap();
            chmod(&format!("{name}/policy.toml"), 0o644);
        }
        [("", 0o755), ("etc", 0o755), ("open", 0o777)]
            .into_iter()
            .for_each(|(name, mode)| chmod(name, mode));
        assert_eq!(find_at(&file, &top, owner), Ok(Some(file.clone())));
        assert!(refusal(owner + 1).contains("root does not own it"));
        for (name, bad, good) in [("etc/policy.toml", 0o664, 0o644), ("etc", 0o757, 0o755)] {
            chmod(name, bad);
            assert!(
                refusal(owner).contains(&format!("{name}: its group or everyone can write it"))
            );
            chmod(name, good);
        }

        fs::remove_file(&file).unwrap();
        symlink(top.join("open/policy.toml"), &file).unwrap();
        assert!(refusal(owner).contains("open: its group"));
        fs::remove_dir_all(top.join("open")).unwrap();
        assert!(refusal(owner).contains("cannot read it"));
    }
}
