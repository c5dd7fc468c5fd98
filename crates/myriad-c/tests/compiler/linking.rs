//! Several files in one program, and the messages about programs that cannot be built.

use corefield_myriad_compiler::{Request, Source, Space};
use corefield_myriad_ir::{Operation, Placement};

use crate::support::{compile, run, sources};

fn refusal(files: &[(&str, &str)]) -> String {
    let (folder, paths) = sources(files);
    let message = compile(&paths, "-w").unwrap_err();
    message.replace(&format!("{}/", folder.path().display()), "")
}

fn lower(name: &str, text: &str, entry: &str) -> corefield_myriad_compiler::Compiled {
    let sources = vec![Source::Text { name: name.into(), text: text.into(), is_library: false }];
    let request = Request { sources, entries: vec![entry.into()], ..Request::default() };
    corefield_myriad_compiler::compile(&request).unwrap()
}

#[test]
fn files_are_joined_by_the_rules_of_a_linker() {
    let first = r#"
        #include <stdio.h>
        #include <stdlib.h>
        static int own = 1;
        int shared[2];
        __attribute__((weak)) int chosen(void) { return 10; }
        __attribute__((weak)) int absent(void);
        int other(void), renamed(void), old_style(), *last(void);
        __attribute__((constructor(300))) static void late(void) { own++; printf("late "); }
        __attribute__((destructor)) static void end(void) { printf(" end"); }
        static void handler(void) { printf(" handler"); }
        int main(void) {
            atexit(handler);
            *last() = 9;
            printf("%d %d %d %d %d %d", own, other(), chosen(), !absent, renamed(), old_style(6, 7, 8));
        }"#;
    let second = r#"
        #include <stdio.h>
        static int own = 2;
        int shared[5000];
        int *last(void) { return &shared[4999]; }
        int chosen(void) { return 20; }
        int other(void) { return own; }
        int renamed(void) __attribute__((alias("chosen")));
        int old_style(int a, int b) { return a * b; }
        __attribute__((constructor(200))) static void early(void) { own++; printf("early "); }"#;
    let (_folder, paths) = sources(&[("first file.c", first), ("second.c", second)]);
    let program = compile(&paths, "-fcommon -w").unwrap();
    assert_eq!(run(&program, false, &[]).unwrap(), "early late 2 3 20 1 20 42 handler end");
}

#[test]
fn a_name_that_is_missing_or_doubled_is_given_with_its_lines() {
    let uses = "int f(void);\nextern int v;\nint main(void) {\n f();\n return v;\n}";
    let missing = refusal(&[("a.c", uses)]);
    assert_eq!(missing, "a.c:4: undefined reference to `f`\na.c:5: undefined reference to `v`");
    let doubled = refusal(&[("a.c", "int v = 1;\nint main(void) {}"), ("b.c", "\n\nint v = 2;")]);
    assert_eq!(doubled, "b.c:3: `v` is defined again; it was first at a.c:1");
    assert_eq!(refusal(&[("a.c", "int v;")]), "the program does not define `main`");
}

#[test]
fn an_unsupported_construct_is_given_with_its_line() {
    for (statement, cause) in [
        ("__asm__ volatile(\"nop\");", "inline assembly is not supported"),
        ("jmp_buf place; setjmp(place);", "`setjmp` is not supported"),
        ("return (int)__builtin_return_address(0);", "`__builtin_return_address` is not supported"),
        ("char big[1500000000]; char *volatile kept = big;", "which no stack holds"),
    ] {
        let message = refusal(&[(
            "a.c",
            &format!("#include <setjmp.h>\n\nint main(void) {{ {statement} }}"),
        )]);
        assert!(message.starts_with("a.c:3: ") && message.contains(cause), "{message}");
    }
}

#[test]
fn errors_come_in_clangs_words_and_the_hosts_headers_are_not_found() {
    assert!(
        refusal(&[("a.c", "int main(void) {\n return x;\n}")])
            .starts_with("a.c:2:9: error: use of undeclared")
    );
    assert!(refusal(&[("a.c", "#include <sys/epoll.h>")]).contains("'sys/epoll.h' file not found"));
    let message = compile(&["absent.c".into()], "").unwrap_err();
    assert!(message.starts_with("cannot read absent.c: "), "{message}");
    let (_folder, paths) = sources(&[("a.c", "int main(void) {}")]);
    assert!(
        compile(&paths, "-E")
            .unwrap_err()
            .contains("must not change its target or its kind of output")
    );
}

#[test]
fn sections_place_variables() {
    let text = r#"
        __attribute__((section(".cmx.data"))) int near; __attribute__((section(".ddr.bss"))) int far;
        _Thread_local int own; int plain, unused;
        int f(void) { return near + far + own + plain; }"#;
    let program = lower("a.c", text, "f").program;
    let mut places: Vec<_> =
        program.globals.iter().map(|it| (it.name.as_str(), it.placement)).collect();
    places.sort_by_key(|&(name, _)| name);
    use Placement::{Cmx, Ddr, EachCore};
    assert_eq!(places, [("far", Ddr), ("near", Cmx), ("own", EachCore), ("plain", Ddr)]);
}

#[test]
fn a_loop_is_unrolled_and_pipelined_only_on_request() {
    for (pragma, offsets) in [("", &[0][..]), ("#pragma unroll 4", &[0, 4, 8, 12])] {
        let text = format!(
            "void f(float *restrict to, float *restrict from) {{\n{pragma}\n
                for (int i = 0; i < 8; i++) to[i] = 2 * from[i]; }}"
        );
        let program = lower("a.c", &text, "f").program;
        let blocks = &program.functions[0].blocks;
        let (mut loads, mut stores) = (Vec::new(), Vec::new());
        for instruction in blocks.iter().flat_map(|block| &block.instructions) {
            match instruction.operation {
                Operation::Load(access) => loads.push(access),
                Operation::Store(access, _) => stores.push(access),
                _ => {}
            }
        }
        assert_eq!(loads.iter().map(|load| load.offset).collect::<Vec<_>>(), offsets, "{program}");
        assert!(loads.iter().all(|load| load.base == loads[0].base));
        assert!(loads[0].object != stores[0].object && loads[0].object * stores[0].object != 0);
        assert_eq!(blocks.iter().any(|block| block.is_pipelined), !pragma.is_empty());
    }
}

#[test]
fn a_kernel_describes_its_arguments() {
    let text = "#pragma OPENCL EXTENSION cl_khr_fp16 : enable
        typedef half half8 __attribute__((ext_vector_type(8)));
        __attribute__((reqd_work_group_size(4, 2, 1)))
        kernel void k(global const half8 *in, local float *scratch, constant int *table, unsigned n) {}";
    let kernel = lower("k.cl", text, "k").kernels.remove(0);
    let arguments =
        kernel.arguments.iter().map(|it| (&*it.name, &*it.type_name, it.space, it.is_const));
    let expected = [
        ("in", "half8*", Space::Global, true),
        ("scratch", "float*", Space::Local, false),
        ("table", "int*", Space::Constant, true),
        ("n", "uint", Space::Private, false),
    ];
    assert_eq!(
        (arguments.collect::<Vec<_>>(), kernel.required_size),
        (expected.into(), Some([4, 2, 1]))
    );
}
