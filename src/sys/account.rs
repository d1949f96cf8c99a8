//! User accounts.

use std::ffi::CString;
use std::path::PathBuf;
use std::sync::LazyLock;
use std::{env, io};

use nix::unistd::{User, getgrouplist};
use rustix::process::{Gid, Uid, geteuid};

use super::linux;
use crate::text::quoted;

const IS_STATIC: bool = cfg!(target_feature = "crt-static");

/// Keeps a static build to /etc/passwd, /etc/group, /etc/hosts and DNS. It would otherwise load the host's NSS
/// modules, which belong to another C library and may crash it.
pub fn avoid_nss_modules() {
    #[cfg(all(target_env = "gnu", target_feature = "crt-static"))]
    {
        use std::ffi::{c_char, c_int};
        unsafe extern "C" {
            fn __nss_configure_lookup(database: *const c_char, services: *const c_char) -> c_int;
        }
        let files = c"files";
        for (database, services) in
            [(c"passwd", files), (c"group", files), (c"initgroups", files), (c"hosts", c"files dns")]
        {
            // SAFETY: both are C strings that live for good.
            unsafe { __nss_configure_lookup(database.as_ptr(), services.as_ptr()) };
        }
    }
}

pub fn is_root() -> bool {
    geteuid().is_root()
}

pub fn own_id() -> u32 {
    geteuid().as_raw()
}

/// `$HOME`, or else the home in the user database, which is asked only once.
pub fn own_home() -> Option<PathBuf> {
    static IN_DATABASE: LazyLock<Option<PathBuf>> = LazyLock::new(env::home_dir);
    env::var_os("HOME").filter(|home| !home.is_empty()).map(PathBuf::from).or_else(|| IN_DATABASE.clone())
}

#[derive(Clone, Debug)]
pub struct Account {
    pub name: String,
    pub home: PathBuf,
    pub user: Uid,
    pub group: Gid,
}

impl Account {
    /// The account with this name, or else this number.
    pub fn named(name: &str) -> Result<Self, String> {
        let by_number = || User::from_uid(name.parse::<u32>().ok()?.into()).ok()?;
        let user = User::from_name(name).ok().flatten().or_else(by_number);
        user.map(Self::from).ok_or_else(|| match IS_STATIC {
            false => format!("this host has no account {}", quoted(name)),
            true => format!(
                "/etc/passwd has no account {}, and this static build of sched cannot see those from NSS, such as \
                 LDAP's or SSSD's; for those, use the .deb or `cargo install`",
                quoted(name)
            ),
        })
    }

    /// An owner of files need not have an entry in the user database.
    pub fn of_ids(user: u32, group: u32) -> Self {
        let (user, group) = (Uid::from_raw(user), Gid::from_raw(group));
        let known = User::from_uid(user.as_raw().into()).ok().flatten().map(Self::from);
        known.unwrap_or_else(|| Self { name: user.as_raw().to_string(), home: "/".into(), user, group })
    }

    pub fn current() -> Option<Self> {
        User::from_uid(geteuid().as_raw().into()).ok()?.map(Self::from)
    }

    pub fn is_current(&self) -> bool {
        self.user == geteuid()
    }

    pub fn groups(&self) -> io::Result<Vec<Gid>> {
        let groups = getgrouplist(&CString::new(&*self.name)?, self.group.as_raw().into())?;
        Ok(groups.into_iter().map(|group| Gid::from_raw(group.as_raw())).collect())
    }

    /// Does file work with this account's rights, so that a link which it planted leads only
    /// where it could go itself.
    pub fn run_as<T: Send>(&self, work: impl FnOnce() -> io::Result<T> + Send) -> io::Result<T> {
        let groups = self.groups()?;
        std::thread::scope(|scope| {
            let thread = std::thread::Builder::new().spawn_scoped(scope, || {
                linux::borrow_identity(self.user, self.group, &groups)?;
                work()
            })?;
            thread.join().unwrap_or_else(|_| Err(io::Error::other("the thread panicked")))
        })
    }
}

impl From<User> for Account {
    fn from(user: User) -> Self {
        Self {
            name: user.name,
            home: user.dir,
            user: Uid::from_raw(user.uid.as_raw()),
            group: Gid::from_raw(user.gid.as_raw()),
        }
    }
}
