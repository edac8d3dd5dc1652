//! Tells an object that its user took off the tailnet from one that a changed setting of the operator no longer selects.
//!
//! One `helm upgrade` without the former values resets those settings, and must not cost every object its identity.

use tailkeeper_api::Ingress;
use tailkeeper_engine::{Name, Object};

use crate::base::{Problem, problem};
use crate::cache::bodies::IngressClass;
use crate::cache::{Index, ObjectExt, Secret, View};
use crate::records::parent::ParentRecord;
use crate::records::registration::Registration;
use crate::records::selection::Selection;
use crate::records::stored::has_our_address;

/// Why the object is held, if it is as it was when it was served and only a changed setting has deselected it.
pub fn deselected_by_setting(view: &View, object: &Object) -> Option<Problem> {
    if !object.has_our_finalizer() || object.meta.is_deleting() || object.may_be_ours(view.settings) {
        return None;
    }
    let selection = Selection::of(object)?;
    let is_unedited = match last_served(view, object) {
        LastServed::Never => return None,
        LastServed::As(recorded) => recorded == selection,
        LastServed::Unrecorded if selection == Selection::DefaultLoadBalancer => has_our_address(object),
        LastServed::Unrecorded => !names_another_controller(view, &selection),
    };
    if !is_unedited {
        return None;
    }
    setting_changed(view, &selection)
}

/// Why an object was ours when it was last served.
enum LastServed {
    /// It has neither a name nor a device here, and so no identity to lose.
    Never,
    As(Selection),
    /// It was served by the official operator or an earlier release, which do not record why.
    Unrecorded,
}

fn last_served(view: &View, object: &Object) -> LastServed {
    let registration = Registration::in_index(view, &Index::RegisteredBy(object.meta.uid.clone())).next();
    let recorded = if let Some(registration) = registration {
        registration.selection.clone()
    } else {
        let mut secrets = view.members_of_kind::<Secret>(&Index::Children(object.subject()));
        let Some(state) = secrets.find(|secret| secret.state().device().is_some()) else {
            return LastServed::Never;
        };
        ParentRecord::of(state.meta()).and_then(|record| record.selection)
    };
    recorded.map_or(LastServed::Unrecorded, LastServed::As)
}

/// Whether the selection is by an IngressClass that exists, and belongs to another controller.
fn names_another_controller(view: &View, selection: &Selection) -> bool {
    let Selection::IngressClass(name) = selection else { return false };
    let Some(class) = view.get::<IngressClass>(&Name::global(name)) else { return false };
    let controller = class.spec.as_ref().and_then(|spec| spec.controller.as_deref());
    controller.is_some_and(|controller| controller != Ingress::CONTROLLER)
}

/// The problem that names the changed setting and the ways out. `None` if no setting bears on this selection.
fn setting_changed(view: &View, selection: &Selection) -> Option<Problem> {
    let problem = |change: &str, fix: &str| {
        problem!(SettingChanged, "{change}, so it keeps what it has and gets nothing new; {fix}, or delete it")
    };
    match selection {
        Selection::IngressClass(class) => {
            let ours = &view.settings.ingress_class;
            Some(problem(
                &format!("the operator now serves the IngressClass {ours:?}, not {class:?}"),
                &format!("set the chart's ingressClass.name back, or spec.ingressClassName to {ours:?}"),
            ))
        }
        Selection::DefaultLoadBalancer => Some(problem(
            "the operator no longer serves LoadBalancer Services without a loadBalancerClass",
            "set the chart's operatorConfig.defaultLoadBalancer back, or annotate it tailscale.com/expose: \"true\"",
        )),
        Selection::Itself => None,
    }
}
