//! How shards differ from each other.

use indexmap::{IndexMap, IndexSet};

use super::{Features, InspectedFeature, InspectedShard};
use infeed_runtime::some_of;

/// One line for each thing on which the shards that hold records do not agree.
pub fn find(shards: &[InspectedShard], features: &[Features]) -> Vec<String> {
    let mut lines = Vec::new();
    let mut compare =
        |subject: &str, describe: &dyn Fn(&InspectedShard, &Features) -> Option<String>| {
            let mut groups = IndexMap::<_, Vec<_>>::new();
            for (shard, features) in
                shards.iter().zip(features).filter(|(shard, _)| shard.records > 0)
            {
                if let Some(description) = describe(shard, features) {
                    groups.entry(description).or_default().push(&shard.path);
                }
            }
            if groups.len() > 1 {
                let part =
                    |(what, paths): (&String, &Vec<_>)| format!("{what} in {}", some_of(paths, 1));
                let parts: Vec<_> = groups.iter().take(4).map(part).collect();
                lines.push(format!("{subject}: {}", parts.join("; ")));
            }
        };
    compare("compression", &|shard, _| Some(shard.compression.clone()));
    let names: IndexSet<_> = features.iter().flat_map(Features::keys).collect();
    for name in names {
        let subject = format!("feature {name:?}");
        compare(&subject, &|_, features| Some(features.get(name).map_or("absent".into(), types)));
        compare(&subject, &|_, features| {
            let images = features.get(name)?.images.as_ref()?;
            Some(images.formats.keys().cloned().collect::<Vec<_>>().join(" and "))
        });
        // Sizes that vary within a shard will vary between them too, which is no news.
        let is_fixed =
            |features: &Features| features.get(name).is_none_or(|it| fixed_size(it).is_some());
        if features.iter().all(is_fixed) && shards.iter().all(|shard| shard.records != 1) {
            compare(&subject, &|_, features| fixed_size(features.get(name)?));
        }
    }
    let empty: Vec<_> =
        shards.iter().filter(|shard| shard.records == 0).map(|it| &it.path).collect();
    if !empty.is_empty() && empty.len() < shards.len() {
        lines.push(format!("no records in {}", some_of(empty, 3)));
    }
    lines
}

fn types(feature: &InspectedFeature) -> String {
    let types: Vec<_> = feature.types.keys().map(String::as_str).collect();
    types.join(" or ")
}

fn fixed_size(feature: &InspectedFeature) -> Option<String> {
    let only = |[least, most]: [usize; 2]| (least == most).then_some(least);
    match &feature.images {
        Some(images) => Some(format!("{}x{}", only(images.height)?, only(images.width)?)),
        None => Some(format!("{} long", only(feature.length)?)),
    }
}
