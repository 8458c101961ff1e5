//! Runs each task after the tasks that write what it reads, and detects cycles.
//!
//! The dependency graph has one node for each task, and one for each distinct read, which all its
//! readers share. It is discovered during a depth-first traversal, because a task can find out
//! while it runs that it depends on a name hash. The traversal keeps its own stack, since chains of
//! dependencies can be long.

use std::ops::Range;

use rustc_hash::FxHashMap;

use super::model::{Task, TaskId, TaskStatus};
use crate::jsonpath::{
    JsonPath, PathPattern, PatternSegment, format_stable_path, patterns_overlap,
};
use crate::krm::{Resource, ResourceIndex, names};
use crate::yaml::PathSegment;

/// Executes the tasks that the scheduler selects.
pub trait TaskRunner {
    /// Runs one task. `source_status` is the worst status of the tasks that write what it reads,
    /// and `hash_ready_resources` are the generated resources whose content is final.
    fn run_task(
        &mut self,
        task_id: TaskId,
        source_status: TaskStatus,
        hash_ready_resources: &[ResourceIndex],
    ) -> TaskStep;

    /// Reports tasks of which each depends on the next, and the last on the first.
    fn report_cycle(&mut self, cycle: &[TaskId]);
}

/// The result of one call of [`TaskRunner::run_task`].
pub enum TaskStep {
    Finished(TaskStatus),
    /// The task reads the hashed name of this resource, and must run again after all writes to it.
    NeedsNameHash(ResourceIndex),
}

/// Runs `tasks`, which are sorted by target, in dependency order. Returns the status of each.
pub fn schedule_tasks(
    tasks: &[Task],
    resources: &[Resource],
    runner: &mut impl TaskRunner,
) -> Vec<TaskStatus> {
    let mut scheduler = Scheduler {
        tasks,
        resources,
        states: vec![VisitState::Unvisited; tasks.len()],
        writes_by_resource: FxHashMap::default(),
        tasks_by_field: FxHashMap::default(),
        read_nodes: FxHashMap::default(),
        writers_by_read: Vec::new(),
        stack: Vec::new(),
    };
    for node_id in 0..tasks.len() {
        if scheduler.states[node_id] == VisitState::Unvisited {
            scheduler.push_frame(node_id);
            scheduler.run_stack(runner);
        }
    }
    let task_states = scheduler.states[..tasks.len()].iter();
    task_states
        .map(|state| match state {
            VisitState::Finished(status) => *status,
            _ => TaskStatus::Failed,
        })
        .collect()
}

/// A node of the dependency graph. The tasks come first, with their own indexes, then the reads.
type NodeId = usize;

#[derive(Clone, Copy, PartialEq)]
enum VisitState {
    Unvisited,
    InProgress,
    Finished(TaskStatus),
}

#[derive(Clone, Copy)]
enum Edge {
    /// The node produces a value that is read, so its failure propagates.
    Source(NodeId),
    /// The node is an earlier rule of the same list for the same field. It only has to run first.
    Predecessor(NodeId),
}

struct Frame {
    node_id: NodeId,
    /// The edges that remain to be visited, last first.
    pending_edges: Vec<Edge>,
    source_status: TaskStatus,
    hash_ready_resources: Vec<ResourceIndex>,
}

/// The fields that one task may write.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct PatternWrite {
    pattern: PathPattern,
    writer: NodeId,
}

struct Scheduler<'s> {
    tasks: &'s [Task<'s>],
    resources: &'s [Resource],
    states: Vec<VisitState>,
    /// Sorted, and built only for the targets that are also read.
    writes_by_resource: FxHashMap<ResourceIndex, Vec<PatternWrite>>,
    /// Sorted by the path of their field, and built only for the targets with written keys.
    tasks_by_field: FxHashMap<ResourceIndex, Vec<NodeId>>,
    read_nodes: FxHashMap<(ResourceIndex, PathPattern), NodeId>,
    writers_by_read: Vec<Vec<NodeId>>,
    stack: Vec<Frame>,
}

impl Scheduler<'_> {
    /// Visits the edges of the top frame and then runs its task, until the stack is empty.
    fn run_stack(&mut self, runner: &mut impl TaskRunner) {
        while let Some(frame) = self.stack.last_mut() {
            let Some(&edge) = frame.pending_edges.last() else {
                self.run_top_frame(runner);
                continue;
            };
            let (Edge::Source(dependency) | Edge::Predecessor(dependency)) = edge;
            match self.states[dependency] {
                VisitState::Unvisited => self.push_frame(dependency),
                VisitState::Finished(status) => {
                    frame.pending_edges.pop();
                    if let Edge::Source(_) = edge {
                        frame.source_status = frame.source_status.max(status);
                    }
                }
                VisitState::InProgress => {
                    frame.pending_edges.pop();
                    if frame.source_status != TaskStatus::Failed {
                        frame.source_status = TaskStatus::Failed;
                        runner.report_cycle(&self.collect_cycle(dependency));
                    }
                }
            }
        }
    }

    /// Finishes the top frame, unless its task turns out to need a name hash.
    fn run_top_frame(&mut self, runner: &mut impl TaskRunner) {
        let Some(mut frame) = self.stack.pop() else {
            return;
        };
        let is_task = frame.node_id < self.tasks.len();
        let step = if is_task && frame.source_status != TaskStatus::Failed {
            let task_id = TaskId(frame.node_id);
            runner.run_task(task_id, frame.source_status, &frame.hash_ready_resources)
        } else {
            TaskStep::Finished(frame.source_status)
        };
        match step {
            TaskStep::Finished(status) => self.states[frame.node_id] = VisitState::Finished(status),
            TaskStep::NeedsNameHash(resource) => {
                frame.hash_ready_resources.push(resource);
                for key in names::HASHED_FIELDS {
                    let pattern = vec![PatternSegment::Child(key.into())];
                    let read = self.get_read_node(resource, pattern);
                    frame.pending_edges.push(Edge::Source(read));
                }
                self.stack.push(frame);
            }
        }
    }

    fn push_frame(&mut self, node_id: NodeId) {
        self.states[node_id] = VisitState::InProgress;
        let mut pending_edges = match node_id.checked_sub(self.tasks.len()) {
            None => self.find_task_edges(node_id),
            Some(read_index) => {
                let writers = self.writers_by_read[read_index].iter();
                writers.copied().map(Edge::Source).collect()
            }
        };
        pending_edges.reverse();
        self.stack.push(Frame {
            node_id,
            pending_edges,
            source_status: TaskStatus::Done,
            hash_ready_resources: Vec::new(),
        });
    }

    fn find_task_edges(&mut self, node_id: NodeId) -> Vec<Edge> {
        let task = &self.tasks[node_id];
        let mut edges = Vec::new();
        // A task that runs in its own turn finds the earlier tasks of its list finished. One that
        // runs early, as a dependency, has to start them.
        let is_dependency = !self.stack.is_empty();
        // The tasks for a key, or for the variables of one field, can run in any order.
        if task.writes_key {
            edges.extend(self.find_entry_writers(task).into_iter().map(Edge::Source));
        } else if is_dependency && task.variable_field.is_none() {
            for writer in self.find_writers(task.target, &self.get_write_pattern(task)) {
                let earlier = &self.tasks[writer];
                if writer < node_id
                    && !earlier.writes_key
                    && earlier.assigned.list_id == task.assigned.list_id
                {
                    edges.push(Edge::Predecessor(writer));
                }
            }
        }
        let is_written = |resource| !self.find_task_range(resource).is_empty();
        for (resource, pattern) in task.find_read_patterns(is_written) {
            if resource == task.target && patterns_overlap(&pattern, &self.get_write_pattern(task))
            {
                // Patterns cannot tell whether the task really reads the field that it writes. The
                // runner checks that on the matched paths.
                let mut writers = self.find_writers(resource, &pattern);
                writers.retain(|writer| *writer != node_id);
                edges.extend(writers.into_iter().map(Edge::Source));
            } else {
                edges.push(Edge::Source(self.get_read_node(resource, pattern)));
            }
        }
        edges
    }

    /// Returns the tasks that write inside the map entry whose key `task` writes. A reader names
    /// that entry by its rendered key, so it depends on them only through `task`.
    fn find_entry_writers(&mut self, task: &Task) -> Vec<NodeId> {
        let Some(field) = &task.field else {
            return Vec::new();
        };
        let tasks = self.tasks;
        let get_path = |node_id: &NodeId| tasks[*node_id].field.as_ref().map(|field| &field.path);
        let pattern = self.to_pattern(task.target, &field.path);
        let task_range = self.find_task_range(task.target);
        let sorted = self.tasks_by_field.entry(task.target).or_insert_with(|| {
            let mut sorted = Vec::from_iter(task_range);
            sorted.sort_by_key(get_path);
            sorted
        });

        let mut writers = Vec::new();
        for writer in sorted
            .iter()
            .take_while(|writer| get_path(writer).is_none())
        {
            let target_path = tasks[*writer].target_path();
            if target_path.is_some_and(|path| patterns_overlap(path.pattern(), &pattern)) {
                writers.push(*writer);
            }
        }
        let start = sorted.partition_point(|writer| get_path(writer) < Some(&field.path));
        for writer in &sorted[start..] {
            match get_path(writer) {
                Some(path) if *path == field.path && tasks[*writer].writes_key => {}
                Some(path) if path.starts_with(&field.path) => writers.push(*writer),
                _ => break,
            }
        }
        writers.sort_unstable();
        writers
    }

    /// Returns the node for reading `pattern` of `resource`, and creates it on first use.
    fn get_read_node(&mut self, resource: ResourceIndex, pattern: PathPattern) -> NodeId {
        let key = (resource, pattern);
        if let Some(node_id) = self.read_nodes.get(&key) {
            return *node_id;
        }
        let node_id = self.states.len();
        let writers = self.find_writers(resource, &key.1);
        self.writers_by_read.push(writers);
        self.states.push(VisitState::Unvisited);
        self.read_nodes.insert(key, node_id);
        node_id
    }

    /// Returns the tasks that may write a field of `resource` that overlaps `pattern`, in order.
    fn find_writers(&mut self, resource: ResourceIndex, pattern: &[PatternSegment]) -> Vec<NodeId> {
        if !self.writes_by_resource.contains_key(&resource) {
            let mut writes = Vec::new();
            for writer in self.find_task_range(resource) {
                let task = &self.tasks[writer];
                if !task.generates_resources() {
                    let pattern = self.get_write_pattern(task);
                    writes.push(PatternWrite { pattern, writer });
                }
            }
            writes.sort();
            self.writes_by_resource.insert(resource, writes);
        }
        let mut writers = Vec::new();
        collect_overlapping(
            &self.writes_by_resource[&resource],
            pattern,
            0,
            &mut writers,
        );
        writers.sort_unstable();
        writers
    }

    fn find_task_range(&self, target: ResourceIndex) -> Range<NodeId> {
        let start = self.tasks.partition_point(|task| task.target < target);
        let end = self.tasks.partition_point(|task| task.target <= target);
        start..end
    }

    /// Returns the fields that `task` may write. The empty pattern stands for the whole resource.
    fn get_write_pattern(&self, task: &Task) -> PathPattern {
        if let Some(path) = task.target_path() {
            return path.pattern().clone();
        }
        let Some(field) = &task.field else {
            return PathPattern::default();
        };
        // A new key changes the map that contains it.
        let length = field.path.len() - usize::from(task.writes_key);
        self.to_pattern(task.target, &field.path[..length])
    }

    fn to_pattern(&self, resource: ResourceIndex, path: &[PathSegment]) -> PathPattern {
        let path = format_stable_path(&self.resources[resource].node, path);
        JsonPath::parse(&path).map_or_default(|path| path.pattern().clone())
    }

    /// Returns the tasks on the stack from the node `start` to the top.
    fn collect_cycle(&self, start: NodeId) -> Vec<TaskId> {
        let start_depth = self.stack.iter().rposition(|frame| frame.node_id == start);
        self.stack[start_depth.unwrap_or_default()..]
            .iter()
            .filter(|frame| frame.node_id < self.tasks.len())
            .map(|frame| TaskId(frame.node_id))
            .collect()
    }
}

/// Adds the writers of the `writes` that overlap `pattern`. `writes` is sorted and equals `pattern`
/// in the first `depth` segments, so it is searched like a trie.
fn collect_overlapping(
    writes: &[PatternWrite],
    pattern: &[PatternSegment],
    depth: usize,
    writers: &mut Vec<NodeId>,
) {
    let (ending_here, longer) =
        writes.split_at(writes.partition_point(|write| write.pattern.len() <= depth));
    // The segments that overlap `segment` only if they equal it are adjacent.
    let mut exclusive = 0..0;
    if let Some(segment) = pattern.get(depth)
        && *segment != PatternSegment::Any
    {
        let start = longer.partition_point(|write| write.pattern[depth] < *segment);
        let end = longer.partition_point(|write| write.pattern[depth] <= *segment);
        collect_overlapping(&longer[start..end], pattern, depth + 1, writers);
        let may_overlap = |write: &PatternWrite| write.pattern[depth].may_overlap(segment);
        exclusive = longer[..start].partition_point(may_overlap)
            ..end + longer[end..].partition_point(|write| !may_overlap(write));
    }
    let remaining = longer[..exclusive.start]
        .iter()
        .chain(&longer[exclusive.end..]);
    for write in ending_here.iter().chain(remaining) {
        if patterns_overlap(&write.pattern, pattern) {
            writers.push(write.writer);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::model::{AssignedRule, ListId, SourceBinding};
    use crate::krm::annotations;
    use crate::{rules, yaml};

    #[derive(Default)]
    struct FakeRunner {
        failing_task: Option<usize>,
        run_order: Vec<usize>,
        cycles: Vec<Vec<usize>>,
    }

    impl TaskRunner for FakeRunner {
        fn run_task(&mut self, task_id: TaskId, _: TaskStatus, _: &[ResourceIndex]) -> TaskStep {
            self.run_order.push(task_id.0);
            if self.failing_task == Some(task_id.0) {
                return TaskStep::Finished(TaskStatus::Failed);
            }
            TaskStep::Finished(TaskStatus::Done)
        }

        fn report_cycle(&mut self, cycle: &[TaskId]) {
            self.cycles.push(cycle.iter().map(|task| task.0).collect());
        }
    }

    /// Schedules one list of `source>target` copies within one resource.
    fn schedule_copies(copies: &str, runner: &mut FakeRunner) -> Vec<TaskStatus> {
        let mut list = String::new();
        for copy in copies.split(' ') {
            let (source, target) = copy.split_once('>').unwrap();
            list += &format!(
                "- {{sourceRef: {{kind: K, name: a}}, sourcePath: '{source}', \
                 targetPath: '{target}'}}\n"
            );
        }
        let mut node = yaml::parse_single_document("{kind: K, metadata: {name: a}}").unwrap();
        annotations::set(&mut node, annotations::SUBSTITUTIONS, list);
        let resources = [Resource::new(node)];
        let target = ResourceIndex::list_all(&resources)[0];
        let object_rules = rules::parse_object_rules(&resources[0]);
        let tasks: Vec<_> = AssignedRule::enumerate(&object_rules.lists[0], ListId::Own(0))
            .map(|assigned| Task {
                assigned,
                target,
                field: None,
                template: None,
                writes_key: false,
                variable_field: None,
                shifted_paths: None,
                sources: vec![SourceBinding::Stream(target)],
            })
            .collect();
        schedule_tasks(&tasks, &resources, runner)
    }

    #[test]
    fn tasks_run_after_the_writers_of_their_sources() {
        let cases: [(&str, &[usize]); 5] = [
            ("a>b c>d", &[0, 1]),
            ("b>c a>b", &[1, 0]),
            ("c>d b>c a>b", &[2, 1, 0]),
            ("b>c a>b.x a>b.y", &[1, 2, 0]),
            ("b.x>c a>b.y a>b.*", &[1, 2, 0]),
        ];
        for (copies, expected_order) in cases {
            let mut runner = FakeRunner::default();
            schedule_copies(copies, &mut runner);
            assert_eq!(runner.run_order, expected_order, "{copies}");
            assert!(runner.cycles.is_empty(), "{copies}");
        }
    }

    #[test]
    fn a_cycle_is_reported_once_and_none_of_its_tasks_runs() {
        let mut runner = FakeRunner::default();
        let statuses = schedule_copies("a>b b>a x>y", &mut runner);
        assert_eq!(runner.cycles, [[0, 1]]);
        assert_eq!(runner.run_order, [2]);
        assert_eq!(
            statuses,
            [TaskStatus::Failed, TaskStatus::Failed, TaskStatus::Done]
        );
    }

    #[test]
    fn readers_of_a_failed_task_fail_without_running() {
        let mut runner = FakeRunner {
            failing_task: Some(1),
            ..FakeRunner::default()
        };
        let statuses = schedule_copies("b>c a>b", &mut runner);
        assert_eq!(runner.run_order, [1]);
        assert_eq!(statuses, [TaskStatus::Failed; 2]);
    }
}
