//! Compilers that print a great deal.

use crate::project::Project;

#[test]
fn an_error_amid_twenty_megabytes_of_warnings_is_shown() {
    // gcc is slow to quote long lines, and cannot where it does not find their file.
    let header = "#line 1 \"absent.h\"\n".to_owned()
        + &format!("#warning {}\n", "w".repeat(1000)).repeat(100);
    let warnings = "#include \"noisy.h\"\n".repeat(100);
    let source = format!("{warnings}#error the one that matters\n{warnings}");
    let project = Project::new(&[("k.cpp", &source), ("noisy.h", &header)]);
    project.write("kernel-matrix.toml", "[[target]]\nname = 'k'\nsources = ['k.cpp']");
    let run = project.run("matrix --cuda none --gcc 13").outcomes(&["fail:compile"]);
    run.says("k.cpp:101").says("the one that matters");
}
