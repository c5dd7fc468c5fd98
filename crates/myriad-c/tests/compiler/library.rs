//! The C library and the rarer parts of C, against the host's gcc and its C library.

use corefield_myriad_compiler::{Request, compile as link};

use crate::support::{
    assert_same_lines, compile, is_thorough, program, run, run_checked, run_natively, sources,
};

/// What a program of `programs/` prints on a LEON, and on the host.
fn outputs(name: &str, cflags: &str) -> (String, String) {
    let path = program(name);
    let executable = compile(std::slice::from_ref(&path), cflags).unwrap();
    (run(&executable, false, &[]).unwrap(), run_natively("gcc", &path, "-O0"))
}

#[test]
fn text_is_printed_and_read_as_on_the_host() {
    let (ours, native) = outputs("text.c", "-fno-builtin");
    assert_same_lines(&ours, &native, "text.c");
}

#[test]
fn the_rarer_constructs_behave_as_on_the_host() {
    for level in ["-O0", "-O2", "-Os"] {
        let (ours, native) = outputs("constructs.c", &format!("{level} -ffp-contract=off"));
        assert_same_lines(&ours, &native, level);
    }
}

/// Each line has a function, the units in the last place by which it may be off, and the bits of
/// its result.
#[test]
fn mathematics_is_as_exact_as_the_hosts() {
    let (ours, native) = outputs("mathematics.c", "");
    assert_eq!(ours.lines().count(), native.lines().count());
    assert!(ours.lines().count() > 10_000);
    let is_off = |(ours, native): &(&str, &str)| {
        let [ours, native] = [ours, native].map(|line| line.split(' ').collect::<Vec<_>>());
        let [a, b] = [ours[2], native[2]].map(|bits| u64::from_str_radix(bits, 16).unwrap());
        ours[0] != native[0] || a.abs_diff(b) > ours[1].parse().unwrap()
    };
    let mut off: Vec<_> = ours.lines().zip(native.lines()).filter(is_off).collect();
    off.dedup_by_key(|(ours, _)| ours.split(' ').next());
    assert!(off.is_empty(), "{off:#?}");
}

#[test]
fn shaves_share_the_heap_the_streams_and_atomic_variables() {
    let program = compile(&[program("sharing.c")], "-fno-builtin").unwrap();
    let output = run_checked(&program).unwrap();
    let mut lines: Vec<_> = output.lines().collect();
    lines.sort_unstable();
    let expected = (0..4).map(|shave| format!("shave {shave}: {shave}.25 {}", 100 + shave));
    assert_eq!(lines, expected.chain(["total 200 200 errno 0".to_owned()]).collect::<Vec<_>>());
}

#[test]
fn a_failed_assertion_names_its_condition_and_its_line() {
    let text = "#include <assert.h>\nint main(int count, char **words) {\n assert(count == 7);\n}";
    let (_folder, paths) = sources(&[("a.c", text)]);
    let message = run(&compile(&paths, "").unwrap(), true, &[]).unwrap_err();
    assert!(message.contains("count == 7") && message.contains("a.c:3"), "{message}");
}

#[test]
fn each_listed_member_defines_its_names_and_links() {
    let lists = [
        include_str!("../../../myriad-compiler/libc/libc.txt"),
        include_str!("../../../myriad-compiler/libc/libm.txt"),
    ];
    let lines = lists.iter().flat_map(|list| list.lines()).filter(|line| !line.starts_with('#'));
    let mut members: Vec<_> = lines.map(|line| line.split_once(':').unwrap().1).collect();
    if !is_thorough() {
        fastrand::Rng::with_seed(22).shuffle(&mut members);
        members.truncate(20);
    }
    let entries = members.iter().flat_map(|names| names.split_whitespace()).map(str::to_owned);
    let (_folder, paths) = sources(&[("main.c", "int main(void) { return 0; }")]);
    let sources = paths.into_iter().map(corefield_myriad_compiler::Source::File).collect();
    link(&Request { sources, entries: entries.collect(), ..Request::default() }).unwrap();
}
