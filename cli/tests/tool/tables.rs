use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use crate::support::{Sandbox, picture};

const CLEAN: &str = "image_id,label,age,place\n\
                     000123,cat,1.5,\"Köln, Süd\"\n1e5,dog,,Genève\nb.c,cat,30,x\n";

fn images() -> Sandbox {
    let sandbox = Sandbox::new();
    for (seed, name) in ["0/000123.jpg", "1/1e5.JPG", "1/b.c.jpg"].iter().enumerate() {
        sandbox.write(&format!("images/{name}"), picture(seed).0);
    }
    sandbox
}

fn convert(sandbox: &Sandbox, table: impl AsRef<[u8]>, more: &str) -> BTreeMap<String, Value> {
    sandbox.write("table", table);
    sandbox.report(&format!("convert images out --labels table --overwrite{more}"));
    sandbox.records("out")
}

#[test]
fn tables_as_people_save_them_read_as_the_clean_one() {
    let sandbox = images();
    let clean = convert(&sandbox, CLEAN, "");
    let expected = json!({
        "000123": {"label": 0, "age": 1.5, "place": "Köln, Süd", "path": "0/000123.jpg"},
        "1e5": {"label": 1, "place": "Genève", "path": "1/1e5.JPG"},
        "b.c": {"label": 0, "age": 30.0, "place": "x", "path": "1/b.c.jpg"},
    });
    assert_eq!(json!(clean), expected);

    let delimited = |mark: &str| CLEAN.replace(',', mark).replace(&format!("n{mark} S"), "n, S");
    let texts = [
        format!("\u{feff}{CLEAN}"),
        CLEAN.replace('\n', "\r\n"),
        CLEAN.replace('\n', "\r"),
        CLEAN.replace('\n', "\n\n,,,\n"),
        CLEAN.replace('\n', ",,\n"),
        format!("Labels, version 2\nExported,2024-01-05,,\n\n{CLEAN}"),
        format!("{CLEAN}image_id,label,age,place\n"),
        CLEAN.replace("image_id,label,age", " Image ID ,LABEL,Age "),
        CLEAN.replace("000123,", "000123.jpg,").replace("1e5", "1E5.jpg"),
        CLEAN.replace("000123,", "\"=\"\"000123\"\"\","),
        CLEAN.replace(",,", ",NA,"),
        delimited(", "),
        delimited("\t"),
        delimited("|"),
        delimited(";").replace("1.5", "1,5"),
        format!("sep=;\n{}", delimited(";")),
        CLEAN
            .lines()
            .zip(["", "0", "1", "2"])
            .map(|(line, index)| format!("{index},{line}\n"))
            .collect(),
        r#"# exported today
           {"Image ID": "000123", "label": "cat", "age": 1.5, "place": "Köln, Süd"}
           {"image_id": "1e5", "label": "dog", "age": NaN, "place": "Gen\u00e8ve"}

           {"place": "x", "age": "30", "label": "cat", "image_id": "b.c.jpg"}"#
            .replace("Image ID", "IMAGE_ID"),
    ];
    let utf16 = |text: &str, unit: fn(u16) -> [u8; 2]| text.encode_utf16().flat_map(unit).collect();
    let encoded = [
        utf16(&texts[0], u16::to_le_bytes),
        utf16(&texts[0], u16::to_be_bytes),
        utf16(CLEAN, u16::to_le_bytes),
        CLEAN.chars().map(|c| c as u8).collect(),
    ];
    for table in texts.iter().map(|text| text.as_bytes().to_vec()).chain(encoded) {
        assert_eq!(convert(&sandbox, &table, ""), clean, "{}", String::from_utf8_lossy(&table));
    }
}

#[test]
fn paths_may_have_backslashes_and_lead_in_from_elsewhere() {
    let sandbox = images();
    let clean = convert(&sandbox, "file,breed\n0/000123.jpg,7\n1/1e5.JPG,3\n1/b.c.jpg,7\n", "");
    assert_eq!(clean["1/1e5"], json!({"breed": 3, "label": 3, "path": "1/1e5.JPG"}));
    let windows = "file,breed\nC:\\data\\images\\0\\000123.jpg,7\n.\\1\\1e5,3\n../images/1/b.c,7\n";
    assert_eq!(convert(&sandbox, windows, ""), clean);
    let headless = convert(&sandbox, "0/000123.jpg 7\n1/1e5.JPG 3\n1/b.c.jpg 7\n", "");
    assert_eq!(headless["1/1e5"]["label"], 3);
}

#[test]
fn accents_match_whether_or_not_they_are_joined_to_their_letters() {
    let sandbox = Sandbox::new();
    sandbox.write("images/E\u{301}te\u{301}.jpg", picture(0).0);
    assert_eq!(convert(&sandbox, "file,label\n\u{c9}t\u{e9}.jpg,1\n", "").len(), 1);
}

#[test]
fn a_table_that_cannot_be_trusted_gets_a_message_with_the_line() {
    let sandbox = images();
    for (table, phrases) in [
        (CLEAN.replace("\"Köln, Süd\"", "Köln, Süd"), ["line 2", "5 cells"]),
        (CLEAN.replace("Genève", "\"Genève"), ["line 3", "never closes"]),
        (CLEAN.replace("1.5", "\"1,500\""), ["line 2", "--decimal"]),
        (CLEAN.replace("000123", "123"), ["line 2", "dropped the zeros"]),
        (
            CLEAN.replace("b.c,", "1e5,"),
            ["already has a row (table, line 3)", "no row for this file"],
        ),
        (CLEAN.replace("b.c,", "test/1/1e5,"), ["line 3 both fit", "1e5.JPG: table has no row"]),
        (CLEAN.replace("dog", ""), ["1e5.JPG", "has no \"label\""]),
        (format!("{CLEAN}\n\ngone,cat,1,x\n"), ["line 7", "no file for \"gone\""]),
        (CLEAN.replace("place", "Age"), ["two columns", "age"]),
        ("{\"id\": \"1e5\"}\n{\"id\": }\n".into(), ["line 2", "not valid JSON"]),
        ("[{\n\"id\": \"1e5\",\n}]".into(), ["line 3", "trailing comma"]),
        (CLEAN.replace("dog", "dog\0"), ["table", "NUL byte"]),
        ("PK\u{3}\u{4}".into(), ["workbook", "CSV"]),
        (String::new(), ["table", "no rows"]),
    ] {
        sandbox.write("table", table);
        sandbox.assert_fails("convert images out --labels table", &phrases);
    }
    let dated = CLEAN.replace("1.5", "20230101.0");
    assert_eq!(convert(&sandbox, dated, "")["000123"]["age"], 20_230_101);
    let grouped = CLEAN.replace("1.5", "\"1,500\"");
    assert_eq!(convert(&sandbox, &grouped, " --decimal point")["000123"]["age"], 1500);
    assert_eq!(convert(&sandbox, &grouped, " --text-columns Age")["000123"]["age"], "1,500");
    assert_eq!(convert(&sandbox, CLEAN.replace("b.c,", "gone,"), " --skip-bad").len(), 2);
}

#[test]
fn pythons_words_for_numbers_are_read_in_any_layout_but_not_inside_text() {
    let table = r#"[
        {"id": "000123", "label": 0, "age":
            NaN, "note": "a \": NaN"},
        {"id": "1e5", "label": 1, "age": -Infinity, "note": "Infinity"},
        {"id": "b.c", "label": 0, "age": 1.5}
    ]"#;
    let sandbox = images();
    let records = convert(&sandbox, table, "");
    assert_eq!(records["000123"], json!({"label": 0, "note": "a \": NaN", "path": "0/000123.jpg"}));
    assert_eq!(
        (&records["1e5"]["note"], &records["b.c"]["age"]),
        (&json!("Infinity"), &json!(1.5))
    );
    let aged = infeed::tfrecord([sandbox.path("out")]);
    let negative = aged.filter(infeed::Filter::new("age").present(true).below(f64::from(f32::MIN)));
    assert_eq!(negative.open().unwrap().len(), 1);
}

#[test]
fn coco_numbers_may_be_quoted_or_have_a_point() {
    let sandbox = Sandbox::with_photos(1);
    let convert = |spell: fn(i64) -> Value| {
        let image =
            json!({"id": 7, "file_name": "0.jpg", "width": spell(128), "height": spell(96)});
        let annotation = json!({"image_id": spell(7), "category_id": spell(20), "area": "?",
            "bbox": ([32, 24, 64, 48].map(spell)), "iscrowd": spell(1)});
        let categories = json!([{"id": spell(20), "name": " dog"}, {"id": 3, "name": "cat"}]);
        let coco =
            json!({"images": [image], "annotations": [annotation], "categories": categories});
        sandbox.write("coco.json", coco.to_string().replace("\"?\"", "NaN"));
        let report = sandbox.report("convert photos out --labels coco.json --overwrite");
        assert_eq!(report["classes"], json!(["cat", "dog"]));
        sandbox.records("out").remove("0").unwrap()
    };
    let clean = convert(Value::from);
    let names = ["bbox/xmax", "class/label", "is_crowd"];
    assert_eq!(json!(names.map(|it| &clean[format!("image/object/{it}")])), json!([0.75, 1, 1]));
    assert_eq!(convert(|number| json!(number as f64)), clean);
    assert_eq!(convert(|number| json!(number.to_string())), clean);
}

#[test]
fn captions_become_tokens_of_a_built_or_given_vocabulary() {
    let sandbox = images();
    let table = "id,InChI\n000123,C12Br\n1e5,Br/C\nb.c,2\n";
    // After the four special tokens: / 1 2 B C r
    assert_eq!(
        convert(&sandbox, table, " --caption InChI")["1e5"]["tokens"],
        json!([1, 7, 9, 4, 8, 2])
    );
    // And now: / 12 2 Br C
    let records = convert(&sandbox, table, r" --caption InChI --token-pattern [A-Z][a-z]?|\d+");
    assert_eq!(
        records["000123"],
        json!({"inchi": "C12Br", "tokens": [1, 8, 5, 7, 2], "path": "0/000123.jpg"})
    );

    std::fs::rename(sandbox.path("out"), sandbox.path("train")).unwrap();
    let records =
        convert(&sandbox, table.replace("C12", "Cl12"), " --caption InChI --vocabulary train");
    assert_eq!(records["000123"]["tokens"], json!([1, 3, 5, 7, 2]));
    sandbox.write("given.json", r#"{"<eos>": 2, "2": 0, "<sos>": 1}"#);
    assert_eq!(
        convert(&sandbox, table, " --caption InChI --vocabulary given.json")["b.c"]["tokens"],
        json!([1, 0, 2])
    );
}

#[test]
fn folds_keep_groups_whole_and_spread_a_rare_class() {
    let (sandbox, mut table) = (Sandbox::new(), String::from("image_name,patient,target\n"));
    let jpeg = picture(0).0;
    for i in 0..200 {
        sandbox.write(&format!("images/{i}.jpg"), &jpeg);
        table += &format!("{i},p{},{}\n", i / 4, u8::from(i % 20 == 0));
    }
    let records = convert(&sandbox, table, " --folds 5 --group patient");
    let in_fold = |fold| records.values().filter(move |record| record["fold"] == fold);
    for fold in 0..5 {
        let patients: BTreeSet<_> =
            in_fold(fold).map(|record| record["patient"].as_str()).collect();
        assert_eq!((in_fold(fold).count(), patients.len()), (40, 10));
        assert_eq!(in_fold(fold).filter(|record| record["label"] == 1).count(), 2);
    }

    for name in (0..6).flat_map(|i| ["Cover", "UERD"].map(|class| format!("stego/{class}/{i}.jpg")))
    {
        sandbox.write(&name, &jpeg);
    }
    sandbox.report("convert stego pairs --folds 3 --group name");
    let pairs = sandbox.records("pairs");
    assert!((0..6).all(
        |i| pairs[&format!("Cover/{i}.jpg")]["fold"] == pairs[&format!("UERD/{i}.jpg")]["fold"]
    ));
}
