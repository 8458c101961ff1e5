//! [`BuildLog`] records what the evaluation of rules needs from a replay: a snapshot of each
//! resource at the end of each layer, the runs of krm-splice, and the deleted resources.

use std::path::Path;

use super::layer::Layer;
use super::tracked::TrackedResource;
use crate::fs::to_display_path;
use crate::krm::{LayerEdit, LayerHistory, LayerRank, RenderState, is_flag_set};
use crate::yaml::Text;

/// The events of a replay, in the order of the build.
#[derive(Default)]
pub struct BuildLog {
    pub splice_runs: Vec<SpliceRun>,
    /// The resources that patches deleted.
    pub deleted_resources: Vec<TrackedResource>,
    /// The patches and builtin transformers that may have changed resources which the replay lacks.
    pub edits: Vec<LayerEdit>,
    /// The number of ranks that have been assigned.
    rank_count: u32,
}

/// A run of krm-splice with a `Splice` as its function config.
#[derive(Clone)]
pub struct SpliceRun {
    pub config: TrackedResource,
    /// The snapshots with this rank show the input of the run. It is [`LayerRank::TOP`] while no
    /// step has followed the run.
    pub rank: LayerRank,
    /// The ancestry that every resource in the input of the run starts with.
    pub scope: Text,
    /// The layer of the snapshots with `rank`.
    layer_name: Text,
}

impl SpliceRun {
    /// Returns the history of the config, as if the layer of the run had declared it.
    pub fn to_history(&self) -> LayerHistory {
        let mut history = self.config.to_history(&self.layer_name);
        history.snapshots = vec![
            self.config.to_snapshot(self.rank, &self.layer_name),
            history.current().clone(),
        ];
        history.declaring_rank = self.rank;
        history
    }
}

impl BuildLog {
    /// The rank of the next snapshots.
    pub(super) fn get_next_rank(&self) -> LayerRank {
        LayerRank(self.rank_count)
    }

    /// Forgets the runs at the end of an earlier replay, which belong to no snapshot.
    pub(super) fn begin_replay(&mut self) {
        self.splice_runs.retain(|run| run.rank != LayerRank::TOP);
    }

    /// Records that `config` runs on `stream`.
    pub(super) fn add_splice_run(
        &mut self,
        config: &TrackedResource,
        scope: Text,
        stream: &mut [TrackedResource],
    ) {
        let has_cleanup_flag = config
            .resource
            .function_annotation()
            .and_then(|key| config.resource.annotation_text(key))
            .is_some_and(|function| function.contains("--cleanup"));
        let removes_record =
            has_cleanup_flag || is_flag_set(config.node().get_by_keys(&["spec", "cleanup"]));
        for resource in stream {
            if removes_record {
                resource.render_state = RenderState::Unrecorded;
            } else if resource.render_state == RenderState::Authored {
                resource.render_state = RenderState::Recorded;
            }
        }
        self.splice_runs.push(SpliceRun {
            config: config.clone(),
            rank: LayerRank::TOP,
            scope,
            layer_name: Text::default(),
        });
    }

    /// Takes a snapshot of `stream` at the end of `layer`.
    pub(super) fn finish_layer(&mut self, layer: &Layer, stream: &mut [TrackedResource]) {
        let rank = self.take_snapshots(&layer.directory, stream);
        for resource in stream {
            // A Component has a greater ID than the layer that lists it, and does not finish it.
            if resource.declaring_rank == LayerRank::TOP && layer.id <= resource.declaring_layer_id
            {
                resource.declaring_rank = rank;
            }
        }
    }

    /// Takes a snapshot of `stream` before a step in `directory`, if a run of krm-splice directly
    /// precedes it. For the rules of that run's config, the step is then a higher layer.
    pub(super) fn begin_step(&mut self, directory: &Path, stream: &mut [TrackedResource]) {
        if self
            .splice_runs
            .last()
            .is_some_and(|run| run.rank == LayerRank::TOP)
        {
            self.take_snapshots(directory, stream);
        }
    }

    fn take_snapshots(&mut self, directory: &Path, stream: &mut [TrackedResource]) -> LayerRank {
        let rank = self.get_next_rank();
        self.rank_count += 1;
        let layer_name = format_layer_name(directory);
        for resource in stream {
            let snapshot = resource.to_snapshot(rank, &layer_name);
            resource.snapshots.push(snapshot);
            resource.image_edits.clear();
        }
        let pending_runs = self.splice_runs.iter_mut().rev();
        for run in pending_runs.take_while(|run| run.rank == LayerRank::TOP) {
            run.rank = rank;
            run.layer_name = layer_name.clone();
        }
        rank
    }
}

/// Returns the name of the layer in `directory`, as reports show it.
pub fn format_layer_name(directory: &Path) -> Text {
    to_display_path(directory).display().to_string().into()
}
