//! Checks the structure of `src` against the module tables in `docs/architecture.md`.
//!
//! The sources are formatted by rustfmt, so regular expressions are enough to find their `use`
//! declarations and `impl` blocks. Unit tests may import any module.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;
use std::sync::LazyLock;

use regex::Regex;
use walkdir::WalkDir;

const ARCHITECTURE: &str = include_str!("../docs/architecture.md");
const TABLE_HELP: &str = "To add a module, write its name in backticks in the first column of the \
    table in docs/architecture.md, in a row below every module that it imports and above every \
    module that imports it.";

/// The segments of a path from the crate root, such as `["engine", "plan", "tasks"]`.
type ItemPath = Vec<String>;

/// The files of `src`, by the path of the module that each defines.
static MODULES: LazyLock<BTreeMap<ItemPath, Module>> = LazyLock::new(load_modules);

struct Module {
    file_name: String,
    /// The source text without comment lines and unit tests.
    code: String,
    imports: Vec<ItemPath>,
}

#[test]
fn crate_modules_import_only_earlier_rows() {
    check_table("### Crate modules", &[]);
}

#[test]
fn engine_modules_import_only_earlier_rows() {
    check_table("### Engine modules", &["engine".to_owned()]);
}

#[test]
fn files_have_no_import_cycle() {
    let mut acyclic_modules = BTreeSet::new();
    for path in MODULES.keys() {
        check_no_cycle(path, &mut Vec::new(), &mut acyclic_modules);
    }
}

#[test]
fn mod_files_contain_only_declarations_and_reexports() {
    let allowed = Regex::new(r"(?m)^(#\[cfg\(.*|(pub(\(.*\))? )?mod \w+;|pub(\(.*\))? use [^;]+;)");
    let allowed = allowed.unwrap();
    for module in MODULES.values() {
        let remainder = allowed.replace_all(&module.code, "");
        assert!(
            !module.file_name.ends_with("/mod.rs") || remainder.trim().is_empty(),
            "{} may contain only docs, `mod` and `pub use`. Move this to another file:\n{}",
            module.file_name,
            remainder.trim()
        );
    }
}

#[test]
fn inherent_impl_blocks_are_in_the_file_of_their_type() {
    let impl_header = Regex::new(r"(?m)^impl(?:<.*?>)? (?<type_name>\w+)[^{]*\{").unwrap();
    let trait_keyword = Regex::new(r"\sfor\s").unwrap();
    let definition = Regex::new(r"\b(?:struct|enum) (\w+)").unwrap();
    for module in MODULES.values() {
        let definitions = definition.captures_iter(&module.code);
        let type_names: BTreeSet<_> = definitions.map(|found| found[1].to_owned()).collect();
        for header in impl_header.captures_iter(&module.code) {
            assert!(
                trait_keyword.is_match(&header[0]) || type_names.contains(&header["type_name"]),
                "{} has an `impl` block for `{}`, which another file defines. Move the block to \
                 that file, or turn its methods into functions.",
                module.file_name,
                &header["type_name"]
            );
        }
    }
}

#[test]
fn expand_use_tree_lists_every_path() {
    assert_eq!(
        expand_use_tree("crate::a::{\n    self as x, b::{C, D},\n    E,\n}"),
        [
            "crate::a::self",
            "crate::a::b::C",
            "crate::a::b::D",
            "crate::a::E"
        ]
    );
}

/// Checks the children of the module `parent` against the table below `heading`.
fn check_table(heading: &str, parent: &[String]) {
    let row_indexes = parse_table(heading);
    let get_child = |path: &ItemPath| path.strip_prefix(parent)?.first().cloned();
    let children: BTreeSet<String> = MODULES.keys().filter_map(get_child).collect();
    let listed: BTreeSet<String> = row_indexes.keys().cloned().collect();
    let mismatched: Vec<_> = children.symmetric_difference(&listed).collect();
    assert!(
        mismatched.is_empty(),
        "the table `{heading}` and `src` disagree on the modules {mismatched:?}. {TABLE_HELP}"
    );

    let mut violations = BTreeSet::new();
    for (path, module) in MODULES.iter() {
        let Some(importer) = get_child(path) else {
            continue;
        };
        for imported in module.imports.iter().filter_map(get_child) {
            if imported != importer && row_indexes.get(&imported) >= row_indexes.get(&importer) {
                violations.insert(format!("{} imports `{imported}`", module.file_name));
            }
        }
    }
    assert!(
        violations.is_empty(),
        "a module may import only earlier rows of `{heading}`: {violations:#?}\n{TABLE_HELP}"
    );
}

/// Returns the row index of each module in the first column of the table below `heading`.
fn parse_table(heading: &str) -> BTreeMap<String, usize> {
    let (_, section) = ARCHITECTURE.split_once(heading).expect(heading);
    let rows = (section.lines())
        .skip_while(|line| !line.starts_with('|'))
        .map_while(|line| line.strip_prefix('|'));
    let mut row_indexes = BTreeMap::new();
    for (row_index, row) in rows.enumerate() {
        let (first_cell, _) = row.split_once('|').expect(row);
        for name in first_cell.split('`').skip(1).step_by(2) {
            row_indexes.insert(name.to_owned(), row_index);
        }
    }
    row_indexes
}

/// Searches the imports of `path` depth-first. `stack` holds the files that led to it.
fn check_no_cycle(path: &[String], stack: &mut Vec<&str>, acyclic: &mut BTreeSet<ItemPath>) {
    if acyclic.contains(path) {
        return;
    }
    let module = &MODULES[path];
    if let Some(start) = stack.iter().position(|name| *name == module.file_name) {
        panic!(
            "import cycle: {} -> {}. Move what these files share to a new file.",
            stack[start..].join(" -> "),
            module.file_name
        );
    }
    stack.push(&module.file_name);
    for import in &module.imports {
        let imported = find_defining_module(import);
        if imported != path {
            check_no_cycle(imported, stack, acyclic);
        }
    }
    stack.pop();
    acyclic.insert(path.to_vec());
}

/// Returns the longest prefix of `item` that is a file's module.
fn find_defining_module(item: &[String]) -> &[String] {
    let mut prefixes = (0..=item.len()).rev().map(|length| &item[..length]);
    prefixes
        .find(|prefix| MODULES.contains_key(*prefix))
        .expect("the crate root is a prefix of every path")
}

fn load_modules() -> BTreeMap<ItemPath, Module> {
    let source_directory = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let mut modules = BTreeMap::new();
    for entry in WalkDir::new(&source_directory) {
        let file = entry.unwrap().into_path();
        let relative_path = file.strip_prefix(&source_directory).unwrap();
        let relative_path = relative_path.to_string_lossy().replace('\\', "/");
        let Some(stem) = relative_path.strip_suffix(".rs") else {
            continue;
        };
        if stem == "main" {
            continue;
        }
        let path: ItemPath = (stem.split('/'))
            .filter(|segment| !matches!(*segment, "mod" | "lib"))
            .map(str::to_owned)
            .collect();
        let code = strip_comments_and_tests(&fs::read_to_string(&file).unwrap());
        let module = Module {
            file_name: format!("src/{relative_path}"),
            imports: parse_imports(&code, &path),
            code,
        };
        modules.insert(path, module);
    }
    modules
}

fn strip_comments_and_tests(source: &str) -> String {
    let lines: Vec<&str> = (source.lines())
        .take_while(|line| *line != "mod tests {")
        .filter(|line| !line.trim_start().starts_with("//"))
        .collect();
    lines.join("\n")
}

/// Returns the items of this crate that `code`, the source of `module`, imports.
fn parse_imports(code: &str, module: &[String]) -> Vec<ItemPath> {
    static USE_DECLARATION: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"(?m)^ *(?:pub(?:\(.*\))? )?use ([^;]+);").unwrap());
    let mut imports = Vec::new();
    for declaration in USE_DECLARATION.captures_iter(code) {
        for path in expand_use_tree(&declaration[1]) {
            // A path into another crate resolves to a nonexistent item of `module` itself.
            let mut resolved = module.to_vec();
            for segment in path.split("::") {
                match segment {
                    "crate" => resolved.clear(),
                    "super" => resolved.truncate(resolved.len() - 1),
                    "self" => {}
                    name => resolved.push(name.to_owned()),
                }
            }
            imports.push(resolved);
        }
    }
    imports
}

/// Expands `a::{b, c as d}` to `a::b` and `a::c`.
fn expand_use_tree(tree: &str) -> Vec<String> {
    let mut paths = Vec::new();
    let mut prefixes = Vec::new();
    for token in tree.split_inclusive(['{', '}', ',']) {
        let mut words = token.trim_end_matches(['{', '}', ',']).split_whitespace();
        let path = words.next().unwrap_or_default();
        if token.ends_with('{') {
            prefixes.push(path);
        } else if !path.is_empty() {
            paths.push(prefixes.concat() + path);
        }
        if token.ends_with('}') {
            prefixes.pop();
        }
    }
    paths
}
