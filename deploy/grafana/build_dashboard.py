"""Prints the dashboard. After a change:

build/venv/bin/python deploy/grafana/build_dashboard.py >deploy/grafana/dashboards/convserve.json
"""

from string import ascii_uppercase

from grafana_foundation_sdk.builders import common, dashboard, prometheus, timeseries
from grafana_foundation_sdk.cog.encoder import JSONEncoder
from grafana_foundation_sdk.models.common import (
    DataSourceRef,
    LegendDisplayMode,
    LegendPlacement,
    SortOrder,
    TooltipDisplayMode,
    VisibilityMode,
)
from grafana_foundation_sdk.models.dashboard import (
    DashboardCursorSync,
    VariableOption,
    VariableRefresh,
)

SOURCE = DataSourceRef(type_val="prometheus", uid="prometheus")


def series(metric: str, *matchers: str) -> str:
    """The metric on the chosen replicas."""
    return metric + "{" + ", ".join(['instance=~"$replica"', *matchers]) + "}"


def rate(metric: str, by: str, *matchers: str) -> str:
    return f"sum by ({by}) (rate({series(metric, *matchers)}[$__rate_interval]))"


# The three below leave out what is idle, which would fill a legend with lines at 0 or NaN.


def active_rate(metric: str, by: str, *matchers: str) -> str:
    return f"{rate(metric, by, *matchers)} > 0"


def quantile(fraction: float, histogram: str, by: str, *matchers: str) -> str:
    buckets = rate(f"{histogram}_bucket", f"le, {by}", *matchers)
    return f"histogram_quantile({fraction}, {buckets}) > 0"


def mean(histogram: str, by: str) -> str:
    return f"{rate(f'{histogram}_sum', by)} / ({active_rate(f'{histogram}_count', by)})"


def panel(title: str, unit: str, description: str, queries: dict[str, str]) -> timeseries.Panel:
    """`queries` maps each legend to its query."""
    built = (
        timeseries.Panel()
        .title(title)
        .description(description)
        .datasource(SOURCE)
        .unit(unit)
        .min(0)
        .no_value("None")
        .span(8)
        .height(8)
        .fill_opacity(10)
        .show_points(VisibilityMode.AUTO)
        .legend(
            common.VizLegendOptions()
            .show_legend(True)
            .display_mode(LegendDisplayMode.LIST)
            .placement(LegendPlacement.BOTTOM)
        )
        .tooltip(
            common.VizTooltipOptions().mode(TooltipDisplayMode.MULTI).sort(SortOrder.DESCENDING)
        )
    )
    for index, (legend, query) in enumerate(queries.items()):
        built.with_target(
            prometheus.Dataquery()
            .ref_id(ascii_uppercase[index])
            .expr(query)
            .legend_format(legend)
            .range()
        )
    return built


CALLS = "convserve_requests_total"
LATENCY = "convserve_request_duration_seconds"
STAGES = "convserve_stage_duration_seconds"
MODEL = "model, version"
MODEL_CALLS = "convserve_model_requests_total"
MODEL_LATENCY = "convserve_model_request_duration_seconds"
MODEL_SUCCESSES = active_rate(MODEL_CALLS, "model", 'code="OK"')
HITS = rate("convserve_cache_hits_total", "cache")
MISSES = rate("convserve_cache_misses_total", "cache")

ROWS = {
    "Calls": [
        panel(
            "Rate by op",
            "reqps",
            "Calls that have ended, with any code.",
            {"{{op}}": active_rate(CALLS, "op")},
        ),
        panel(
            "Errors by code",
            "reqps",
            "INVALID_ARGUMENT is the caller's mistake, RESOURCE_EXHAUSTED is overload, and "
            "INTERNAL is the server's fault. Clients recover from NOT_FOUND by themselves.",
            {"{{code}}": active_rate(CALLS, "code", 'code!="OK"')},
        ),
        panel(
            "Latency by op",
            "s",
            "From a call's arrival until its reply is ready to send.",
            {
                "{{op}} p50": quantile(0.5, LATENCY, "op"),
                "{{op}} p99": quantile(0.99, LATENCY, "op"),
            },
        ),
        panel(
            "Time by stage",
            "s",
            "The mean time that a successful call spends in each stage.",
            {"{{stage}}": mean(STAGES, "stage")},
        ),
        panel(
            "Batch size by op",
            "short",
            "Mean samples in a batch. Batches grow while the device is busy.",
            {"{{op}}": mean("convserve_batch_size", "op")},
        ),
        panel(
            "Cache hits",
            "percentunit",
            "Look-ups that found a stored tensor, a plan or packed weights.",
            {"{{cache}}": f"{HITS} / ({HITS} + {MISSES} > 0)"},
        ),
    ],
    "Models": [
        panel(
            "Rate by model",
            "reqps",
            "A release shows as one version taking over from another.",
            {"{{model}} {{version}}": active_rate(MODEL_CALLS, MODEL, 'version!=""')},
        ),
        panel(
            "Errors by model",
            "reqps",
            "Calls that failed after naming a model that the server has.",
            {"{{model}} {{code}}": active_rate(MODEL_CALLS, "model, code", 'code!="OK"')},
        ),
        panel(
            "Latency by model",
            "s",
            "From a call's arrival until its reply is ready to send.",
            {"{{model}} {{version}} p99": quantile(0.99, MODEL_LATENCY, MODEL)},
        ),
        panel(
            "Time by model and stage",
            "s",
            "The mean time that a successful call spends in each stage.",
            {
                "{{model}} {{stage}}": rate("convserve_model_stage_seconds_total", "model, stage")
                + f" / on (model) group_left () ({MODEL_SUCCESSES})"
            },
        ).span(6),
        panel(
            "Batch size by model",
            "short",
            "Mean samples in a batch.",
            {"{{model}} {{version}}": mean("convserve_model_batch_size", MODEL)},
        ).span(6),
        panel(
            "Memory by model",
            "bytes",
            "Weights as they were read, and as the device keeps them.",
            {
                "{{model}} {{version}} {{kind}}": f"max by ({MODEL}, kind) "
                f"({series('convserve_model_memory_bytes')})"
            },
        ).span(6),
        panel(
            "Refused",
            "short",
            "Versions and configs that did not load. `convserve models` says why.",
            {"{{model}}": f"max by (model) ({series('convserve_model_refusals')}) > 0"},
        ).span(6),
    ],
    "Replicas": [
        panel(
            "Rate by replica",
            "reqps",
            "Uneven lines mean that clients are not spreading their calls.",
            {"{{instance}}": rate(CALLS, "instance")},
        ),
        panel(
            "Device use",
            "percentunit",
            "The share of time spent running batches.",
            {"{{instance}}": rate("convserve_device_busy_seconds_total", "instance")},
        ),
        panel(
            "Ready",
            "bool_yes_no",
            "Whether health says SERVING. A gap means that it could not be reached.",
            {"{{instance}}": series("convserve_ready")},
        ),
        panel(
            "Queue depth",
            "short",
            "Calls that were waiting at the moment of each scrape.",
            {
                "{{instance}} for a worker": series("convserve_queue_depth"),
                "{{instance}} for memory": "sum by (instance) "
                f"({series('convserve_memory_waiting_calls')})",
            },
        ),
        panel(
            "Queue wait",
            "s",
            "How long calls wait for a worker.",
            {"{{instance}} p99": quantile(0.99, STAGES, "instance", 'stage="queue"')},
        ),
        panel(
            "Traffic",
            "Bps",
            "Bytes of requests and replies.",
            {
                "{{instance}} in": rate("convserve_received_bytes_total", "instance"),
                "{{instance}} out": rate("convserve_sent_bytes_total", "instance"),
            },
        ),
        panel(
            "Resident memory",
            "bytes",
            "The process's memory, and --memory-limit.",
            {
                "{{instance}}": f"{series('process_resident_memory_bytes')} "
                "and on (instance) convserve_build_info",
                "{{instance}} limit": series("convserve_memory_limit_bytes"),
            },
        ).span(12),
        panel(
            "Memory by pool",
            "bytes",
            "On a GPU, arena and packed are the card's memory.",
            {"{{instance}} {{pool}}": series("convserve_memory_bytes")},
        ).span(12),
    ],
}


def build() -> dashboard.Dashboard:
    replica = (
        dashboard.QueryVariable("replica")
        .label("Replica")
        .datasource(SOURCE)
        .query("label_values(convserve_build_info, instance)")
        .refresh(VariableRefresh.ON_TIME_RANGE_CHANGED)
        .multi(True)
        .include_all(True)
        .all_value(".+")
        .current(VariableOption(text="All", value="$__all"))
    )
    built = (
        dashboard.Dashboard("convserve")
        .uid("convserve")
        .time("now-15m", "now")
        .refresh("5s")
        .tooltip(DashboardCursorSync.CROSSHAIR)
        .with_variable(replica)
    )
    ids = iter(range(1, 1000))
    for title, panels in ROWS.items():
        built.with_row(dashboard.Row(title).id(next(ids)))
        for each in panels:
            built.with_panel(each.id(next(ids)))
    return built


if __name__ == "__main__":
    print(JSONEncoder(sort_keys=True, indent=2).encode(build().build()))
