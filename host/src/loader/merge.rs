//! Makes one list of the user's rows and a project's.

use std::collections::{HashMap, HashSet};

use cordis_config::{Spec, Value};

/// What a row's plugin says of its name.
pub(super) struct Name {
    pub(super) namespace: String,
    pub(super) label: String,
}

/// Leaves out each of the user's rows whose namespace one of the project's wants, even a disabled or faulty one.
pub(super) fn merge(specs: Vec<Spec>, mut name_of: impl FnMut(&Spec) -> Option<Name>) -> Vec<Spec> {
    let (mut projects, mut users): (Vec<_>, Vec<_>) = specs.into_iter().partition(|spec| spec.is_from_project);
    let wanted: HashSet<_> = projects.iter().filter_map(&mut name_of).map(|name| name.namespace).collect();

    // The successor of a replaced row has the same label, but may have another id.
    let mut successors = HashMap::new();
    users.retain(|spec| {
        let Some(name) = name_of(spec).filter(|name| wanted.contains(&name.namespace)) else { return true };
        successors.extend(spec.entry.id().map(|id| (id.to_owned(), name.label)));
        false
    });
    redirect_injections(&mut users, &successors);

    let renamed = make_ids_unique(&users, &mut projects);
    redirect_injections(&mut projects, &renamed);
    users.extend(projects);
    users
}

/// Prefixes each id of the project that one of the user's rows has too. Returns the new ids by the old ones.
fn make_ids_unique(users: &[Spec], projects: &mut [Spec]) -> HashMap<String, String> {
    let users_ids: HashSet<_> = users.iter().filter_map(|spec| spec.entry.id()).collect();
    let mut taken: HashSet<_> =
        users.iter().chain(&*projects).filter_map(|spec| spec.entry.id()).map(String::from).collect();
    let mut renamed = HashMap::new();
    for spec in projects {
        let Some(old) = spec.entry.id().filter(|id| users_ids.contains(id)).map(String::from) else { continue };
        let mut new = old.clone();
        while !taken.insert(new.clone()) {
            new.insert_str(0, "project:");
        }
        if let Some(id) = spec.entry.member_mut("id") {
            id.node.value = Value::Text(new.clone());
        }
        renamed.insert(old, new);
    }
    renamed
}

fn redirect_injections(specs: &mut [Spec], new_names: &HashMap<String, String>) {
    for name in specs.iter_mut().flat_map(|spec| &mut spec.inject) {
        if let Some(new_name) = new_names.get(name) {
            name.clone_from(new_name);
        }
    }
}
