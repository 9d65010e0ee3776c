//! Where a recipe's prefixes are in a cell's folder.

use std::path::{Path, PathBuf};

/// The length to which conda's tools pad the path of `host`, so that any other fits in its place.
/// It also keeps a compiler from spreading a string with that path over its instructions.
const PADDED: usize = 255;

#[derive(Clone, Copy)]
pub(crate) enum PrefixPath {
    Build,
    Host,
    /// For an output that must not find the folders in which its siblings were built.
    OtherBuild,
    OtherHost,
    /// rattler-build's is short, and conda-build's is nearly as long as `host`.
    Test,
    LongTest,
    /// A test's own `build` requirements.
    TestBuild,
}

impl PrefixPath {
    /// The folders that hold them all.
    pub(crate) const FOLDERS: [&str; 3] = [Self::BUILD_FOLDER, "host_env", "test_env"];
    pub(crate) const BUILD_FOLDER: &str = "build_env";
    /// A prefix comes before any that it is inside of.
    pub(crate) const ALL: [Self; 7] = [
        Self::OtherBuild,
        Self::TestBuild,
        Self::Build,
        Self::Host,
        Self::OtherHost,
        Self::LongTest,
        Self::Test,
    ];

    pub(crate) fn below(self, cell: &Path) -> PathBuf {
        let padded = |name: &str, length: usize| {
            let room = length.saturating_sub(cell.join(name).as_os_str().len());
            cell.join(name.to_owned() + &"_placehold".repeat(room)[..room])
        };
        match self {
            Self::Build => cell.join(Self::BUILD_FOLDER),
            Self::OtherBuild => cell.join("build_env/other"),
            Self::TestBuild => cell.join("build_env/test"),
            Self::Host => padded("host_env/first", PADDED),
            Self::OtherHost => padded("host_env/other", PADDED),
            Self::Test => cell.join("test_env"),
            Self::LongTest => padded("test_env/long", PADDED - 2),
        }
    }

    /// What a script calls it.
    pub(crate) fn variable(self) -> &'static str {
        match self {
            Self::Build | Self::OtherBuild | Self::TestBuild => "$BUILD_PREFIX",
            Self::Host | Self::OtherHost | Self::Test | Self::LongTest => "$PREFIX",
        }
    }
}
