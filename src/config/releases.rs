//! Deploys through release folders: `shop/releases/20270104`, with the link `shop/current` to the live one.

use std::path::{Path, PathBuf};

/// The release folder that holds the path, or is it.
pub fn folder_of(path: &Path) -> Option<&Path> {
    path.ancestors().find(|folder| is_named_after_time(folder) || is_sure(folder))
}

/// The same path through `current`.
pub fn through_current(path: &Path) -> PathBuf {
    folder_of(path).map_or_else(|| path.to_owned(), |folder| replace(path, folder))
}

/// The path in a form that is the same in every release. It is changed only if the folder is surely a release
/// folder, since two projects must never be taken for one.
pub fn lasting(path: &Path) -> PathBuf {
    path.ancestors()
        .find(|folder| is_sure(folder))
        .map_or_else(|| path.to_owned(), |folder| replace(path, folder))
}

fn is_sure(folder: &Path) -> bool {
    let name = folder.file_name().unwrap_or_default().to_string_lossy();
    let is_version = name.trim_start_matches('v').starts_with(|first: char| first.is_ascii_digit())
        || (name.len() >= 7 && name.bytes().all(|byte| byte.is_ascii_hexdigit()));
    match is_in_releases(folder) {
        true => is_version || link_for(folder).is_symlink(),
        // Deployer links the coming release as `release`.
        false => (name == "release" || is_named_after_time(folder)) && link_for(folder).is_symlink(),
    }
}

/// A date, or Unix seconds.
fn is_named_after_time(folder: &Path) -> bool {
    let name = folder.file_name().unwrap_or_default().as_encoded_bytes();
    name.iter().all(u8::is_ascii_digit)
        && matches!((name, name.len()), ([b'2', b'0', ..], 8..) | ([b'1', ..], 10))
}

fn is_in_releases(folder: &Path) -> bool {
    folder.parent().is_some_and(|parent| parent.ends_with("releases"))
}

fn link_for(folder: &Path) -> PathBuf {
    folder.parent().filter(|_| is_in_releases(folder)).unwrap_or(folder).with_file_name("current")
}

fn replace(path: &Path, folder: &Path) -> PathBuf {
    link_for(folder).components().chain(path.strip_prefix(folder).unwrap_or(path).components()).collect()
}
