//! The user's settings for pip and conda: which are taken, and what is shown of them.

use crate::{
    mock::{Fault, MATRIX, Mock},
    slow::containment::python,
};

#[test]
fn pip_takes_only_the_settings_that_say_where_and_how_to_connect() {
    let mock = Mock::new();
    python(
        &mock,
        r#"import os
os.makedirs('site/own/k')
with zipfile.ZipFile('site/k-1.0-py3-none-any.whl', 'w') as wheel:
  wheel.writestr('k-1.0.dist-info/METADATA', 'Metadata-Version: 2.1\nName: k\nVersion: 1.0\n')
  wheel.writestr('k-1.0.dist-info/WHEEL', 'Wheel-Version: 1.0\nRoot-Is-Purelib: true\n')
  wheel.writestr('k-1.0.dist-info/RECORD', '')
with tarfile.open('site/k-1.0.tar.gz', 'w:gz') as sources: sources.add('project')
names = ['k-1.0-py3-none-any.whl', 'k-1.0.tar.gz', 'k-2.0rc1-py3-none-any.whl', 'k-2.0rc1.tar.gz']
open('site/own/k/index.html', 'w').writelines(f'<a href="/{name}">{name}</a>' for name in names)
"#,
    );
    mock.project.write("../pins", "k==0.1");
    let settings = format!(
        "[global]\nindex-url = http://{}/own\npre = true\nrequire-virtualenv = true\n\
         python = /nowhere\n[download]\nrequire-hashes = true\nrequirement = /nowhere\n",
        mock.address
    );
    mock.project.write("../pip.conf", &settings);
    let variables = [
        ("PIP_CONFIG_FILE", "../pip.conf"),
        ("PIP_INDEX_URL", ""),
        ("PIP_CONSTRAINT", "../pins"),
        ("PIP_QUIET", "3"),
        ("PIP_USE_FEATURE", "unknown"),
    ];
    mock.run_with(&format!("{MATRIX} pypi:k --requires k"), &variables).outcomes(&["pass"]);
    assert_eq!(mock.requests("k-2.0rc1"), 0);
    assert!(mock.requests("k-1.0-py3") > 0);
}

#[test]
fn a_token_in_the_path_of_a_registry_is_used_and_never_shown() {
    const TOKEN: &str = "tok-canary";
    let mock = Mock::new();
    mock.shell(&format!(
        "cd ../site; mkdir -p {TOKEN}/simple/gone; mv conda-forge {TOKEN}
        for name in gone-1.tar.gz gone-1-py3-none-any.whl; do echo \"<a href='$name'>$name</a>\"; done \\
            >{TOKEN}/simple/gone/index.html"
    ));
    let alias = format!("http://me:pw@{}/{TOKEN}", mock.address);
    let index = format!("{alias}/simple");
    let variables = [("CONDA_CHANNEL_ALIAS", alias.as_str()), ("PIP_INDEX_URL", &index)];
    let check = |arguments: &str, words: &str| {
        let run = mock.run_with(&format!("{MATRIX} {arguments}"), &variables).exits(3).says(words);
        let shown = run.stdout + &run.stderr;
        assert!(!shown.contains(TOKEN), "{shown}");
        assert_eq!(mock.project.shell(&format!("grep -rl {TOKEN} . ../out || true")), "");
    };
    mock.set(Fault::Down);
    check("", "cannot read conda-forge's index");
    mock.set(Fault::None);
    check("--requires absent", "Looking in indexes");
    check("--requires gone", "404");
    check("pypi:gone", "404");
    mock.shell(&format!(
        "rm ../site/{TOKEN}/conda-forge/linux-64/gxx*; rm -r ../caché/toolchains/gcc*"
    ));
    check("", "404");
}
