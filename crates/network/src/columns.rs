//! The EPU's columns and fields in the per-layer report.

use corefield_epu::{Class, Profile, Route};
use corefield_graph::{
    report::{Cells, Measured, Row},
    workload::Workload,
};
use serde_json::json;

use crate::{
    format::Storage,
    plan::{Layer, Method},
    run::LayerCounts,
};

pub(crate) fn row(
    workload: &Workload,
    layer: &Layer,
    outcome: &LayerCounts,
    measured: Measured,
) -> Row {
    fill(Row { measured, ..Row::new(workload, &layer.nodes, layer.value) }, layer, outcome)
}

/// `row` with what the chip knows of its layer.
pub(crate) fn fill(row: Row, layer: &Layer, outcome: &LayerCounts) -> Row {
    let (storage, profile) = (layer.stored.format.storage, &outcome.profile);
    let output_bits = if layer.is_long { 64 } else { storage.bits() };
    let mac_bits = outcome.product.map(|(_, bits)| bits);
    let format = match (layer.method, mac_bits) {
        (Some(Method::Float), _) => "floatxfloat".to_owned(),
        (Some(Method::Words), Some([_, weights @ ..16])) => format!("32x{weights}"),
        (Some(Method::Rows), Some([_, weights @ ..16])) => format!("16x{weights}r"),
        (Some(Method::Words), _) => "32x32".to_owned(),
        (Some(Method::Rows), _) => "16x16r".to_owned(),
        (_, Some([data, weights])) => format!("{data}x{weights}"),
        _ if storage == Storage::F32 => "float".to_owned(),
        _ => output_bits.to_string(),
    };
    let mut fields = profile.to_json();
    fields["output_bits"] = json!(output_bits);
    fields["output_memory"] = json!(if outcome.stays_on_chip { "ocm" } else { "ddr" });
    fields["mac_bits"] = json!(mac_bits);
    fields["total_cycles"] = json!(profile.cycles());
    fields["limit"] = json!(profile.limit());
    Row {
        format,
        mapping: outcome.product.map(|(mapping, _)| mapping.to_string()),
        takes_bytes: layer.method.is_some_and(|method| method < Method::Halves),
        cells: cells(profile),
        fields,
        ..row
    }
}

pub(crate) fn cells(profile: &Profile) -> Cells {
    use Route::{ArrayToOcm, Broadcast, DdrToOcm, OcmToArray, OcmToDdr};
    let cycles = |class| profile.cycles_in(class).to_string();
    let kilobytes = |routes: &[Route]| {
        routes.iter().map(|&route| profile.bytes(route)).sum::<u64>().div_ceil(1000).to_string()
    };
    let used = (profile.macs() > 0).then(|| format!("{:.1}", 100.0 * profile.mac_utilisation()));
    vec![
        ("cycles", profile.cycles().to_string()),
        ("mac", cycles(Class::Mac)),
        ("compute", cycles(Class::Compute)),
        ("pred", cycles(Class::Predication)),
        ("array", cycles(Class::DataArray)),
        ("ocm", cycles(Class::DataOcm)),
        ("ext", cycles(Class::DataExternal)),
        ("util%", used.unwrap_or_default()),
        ("of peak", profile.mac_peak().unwrap_or_default().to_owned()),
        ("DDR kB", kilobytes(&[DdrToOcm, OcmToDdr])),
        ("OCM kB", kilobytes(&[OcmToArray, ArrayToOcm, Broadcast])),
        ("limit", profile.limit().to_owned()),
    ]
}
