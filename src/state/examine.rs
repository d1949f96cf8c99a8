//! Looking for what is wrong with the state folder, without writing to it or mending it.

use std::fs;
use std::io;
use std::path::PathBuf;

use rusqlite::{Connection, ErrorCode, OpenFlags};
use rustix::fs::{Access, AtFlags, CWD, accessat};

use super::database::side_file;
use super::{Error, State};

pub enum Defect {
    Newer(Error),
    Unwritable(PathBuf, io::Error),
    Full,
    /// With the name of its file system.
    OnNetwork(&'static str),
    InMemory,
    Damaged,
    /// What was set aside when the database was last rebuilt.
    DamagedCopy(PathBuf),
}

/// From statfs(2).
const NETWORK_FILE_SYSTEMS: [(u32, &str); 5] =
    [(0x6969, "NFS"), (0x517b, "SMB"), (0xff53_4d42, "CIFS"), (0xfe53_4d42, "SMB"), (0x00c3_6400, "CephFS")];
const TMPFS: u32 = 0x0102_1994;

impl State {
    /// With the rights of the calling thread.
    pub fn defects(&self) -> Vec<Defect> {
        let folder = &self.folder;
        let mut defects = Vec::new();
        if let Err(newer @ Error::Newer { .. }) = self.check_format() {
            return vec![Defect::Newer(newer)];
        }
        // A tick makes whatever is missing.
        let nearest = folder.ancestors().find(|path| fs::symlink_metadata(path).is_ok()).unwrap_or(folder);
        let inside = ["apps", "live", "locks", "logs"].map(|name| folder.join(name));
        let refusal = |path: PathBuf| {
            let error =
                accessat(CWD, path.join("."), Access::WRITE_OK | Access::EXEC_OK, AtFlags::EACCESS).err();
            let error = error.or_else(|| (!path.is_dir()).then_some(rustix::io::Errno::NOTDIR))?;
            Some(Defect::Unwritable(path, error.into()))
        };
        defects.extend(
            [nearest.to_owned()]
                .into_iter()
                .chain(inside.into_iter().filter(|path| path.exists()))
                .find_map(refusal),
        );
        defects.extend(self.is_full().then_some(Defect::Full));
        let kind = rustix::fs::statfs(nearest).map_or(0, |volume| volume.f_type as u32);
        let network = NETWORK_FILE_SYSTEMS.iter().find(|(number, _)| *number == kind);
        defects.extend(network.map(|(_, name)| Defect::OnNetwork(name)));
        defects.extend((kind == TMPFS).then_some(Defect::InMemory));
        // A write by a tick in the meantime can make one look see damage.
        defects.extend((self.looks_damaged() && self.looks_damaged()).then_some(Defect::Damaged));
        defects.extend(folder.damaged_copies().into_iter().map(Defect::DamagedCopy));
        defects
    }

    fn looks_damaged(&self) -> bool {
        let path = self.folder.database();
        let Ok(uri) = url::Url::from_file_path(&path) else { return false };
        // Either way SQLite creates and changes none of its side files.
        let has_log = ["wal", "shm"].iter().all(|kind| side_file(&path, kind).exists());
        let uri = format!("{uri}?{}", if has_log { "readonly_shm=1" } else { "immutable=1" });
        let verdict =
            Connection::open_with_flags(uri, OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_URI)
                .and_then(|database| {
                    database.query_row("PRAGMA quick_check(1)", [], |row| row.get::<_, String>(0))
                });
        match verdict {
            Ok(verdict) => verdict != "ok",
            Err(error) => matches!(
                error.sqlite_error_code(),
                Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase)
            ),
        }
    }
}
