//! [`BuildContext`]: what the replay of a kustomize build knows apart from the current resources.

use super::reference_config::ReferenceConfig;
use super::resource::Resource;

/// The default value describes a build whose layers cannot be read.
#[derive(Debug, Default)]
pub struct BuildContext {
    /// The resources that a patch has deleted, each with its layer history.
    pub deleted_resources: Vec<Resource>,
    /// `None` if no kustomization extends the defaults.
    pub reference_config: Option<ReferenceConfig>,
}

impl BuildContext {
    /// The fields in which kustomize updates names and expands `vars` at the end of the build.
    pub fn get_reference_config(&self) -> &ReferenceConfig {
        match &self.reference_config {
            Some(config) => config,
            None => ReferenceConfig::get_default(),
        }
    }
}
