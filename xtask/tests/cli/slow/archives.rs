//! Archives as other systems and tools make them.

use crate::{
    mock::{MATRIX, Mock},
    slow::containment::{python, refused},
};

/// `pack` writes a zip of names with contents, each perhaps with fields of its entry.
const ZIP: &str = r#"
def pack(name, *entries, **afterwards):
  with zipfile.ZipFile(name, 'w') as archive:
    for name, text, *mode in entries:
      entry = zipfile.ZipInfo(name)
      entry.external_attr = sum(mode) << 16
      archive.writestr(entry, text)
      for field in afterwards: setattr(entry, field, afterwards[field])
LINK = 0o120777
database = open('project/compile_commands.json').read()
"#;

#[test]
fn a_zip_keeps_its_links_and_modes_and_may_come_from_macos_or_windows() {
    let mock = Mock::new();
    let archives = r#"
project = [('p/compile_commands.json', database), ('p/k.cpp', 'int n;')]
pack('link.zip', project[0], ('p/k.cpp', 'a/k.cpp', LINK), ('p/a/k.cpp', 'int n;'), ('p/run', '', 0o100755))
pack('macos.zip', *project, ('__MACOSX/p/._k.cpp', ''), ('._p', ''), ('.DS_Store', ''))
pack('windows.zip', ('p\\', ''), *[(name.replace('/', '\\'), text) for name, text in project], create_system=0)
"#;
    python(&mock, &[ZIP, archives].concat());
    for name in ["link", "macos", "windows"] {
        let run = mock.run(&format!("{MATRIX} ../{name}.zip")).outcomes(&["pass"]);
        assert_eq!(run.report["subject"], "p");
    }
    mock.shell("test -x $KERNEL_MATRIX_HOME/builds/subjects/*/p/run");
}

#[test]
fn an_archive_that_cannot_be_unpacked_is_refused_in_words() {
    let mock = Mock::new();
    let archives = r#"
pack('absolute.zip', ('a', '/', LINK))
pack('up.zip', ('a', '../private', LINK))
pack('above.zip', ('k/a', '..', LINK))
pack('chain.zip', ('a', '.', LINK), ('a/b', '..', LINK))
pack('through.zip', ('a', '..', LINK), ('a/escaped', ''))
pack('backslash.zip', ('..\\escaped', ''))
pack('encrypted.zip', ('a', ''), flag_bits=1)
pack('deflate64.zip', ('a', ''), compress_type=9)
pack('bzip2.zip', ('a', 'not compressed'), compress_type=12)
pack('file.zip', ('a', ''), ('a/b', ''))
tar('file.tgz', header('a'), header('a/b/c'))
tar('long.tgz', header('a' * 300))
tar('hard.tgz', header('a', type=tarfile.LNKTYPE, linkname='absent'))
"#;
    python(&mock, &[ZIP, archives].concat());
    for (archive, words) in [
        ("absolute.zip", "absolute path"),
        ("up.zip", "outside the destination"),
        ("above.zip", "the link a leads outside"),
        ("chain.zip", "outside the destination"),
        ("through.zip", "outside the destination"),
        ("backslash.zip", "outside the destination"),
        ("encrypted.zip", "it is encrypted"),
        ("deflate64.zip", "Deflate64"),
        ("bzip2.zip", "cannot be unpacked"),
        ("file.zip", "Not a directory: 'a/b'"),
        ("file.tgz", "Not a directory: 'a/b'"),
        ("long.tgz", "File name too long"),
        ("hard.tgz", "absent"),
    ] {
        refused(&mock, &format!("../{archive}"), words);
    }
}
