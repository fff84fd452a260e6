//! The examples' CSV reader, on files as people save them.

#[path = "../examples/support/dates.rs"]
mod dates;
#[path = "../examples/support/table.rs"]
mod table;

fn numbers(text: &str) -> anyhow::Result<Vec<f64>> {
    table::read(None, text, &["year", "mass_g"])?.iter().map(|row| row.number(1)).collect()
}

#[test]
fn numbers_are_read_however_they_are_written() -> anyhow::Result<()> {
    for text in [
        "year,mass_g\n1,1120\n2,-0.5\n",
        "\u{feff}A title\r\n\r\nYear , Mass (g)\r\n1, 1.12e3\r\n,\r\n3,n/a\r\n2,-.5",
        "year,mass_g\n1,\"1,120\"\n2,-0.5\n",
        "sep=;\nyear;mass_g\n1;1.120\n2;-0,5\n",
        "mass_g\tyear\n1\u{a0}120,0\t1\n-0,500\t2\n",
    ] {
        assert_eq!(numbers(text)?, [1120.0, -0.5], "{text:?}");
    }
    assert_eq!(numbers("year,mass_g\n1,1.120\n")?, [1.12]);
    assert_eq!(numbers("year;mass_g\n1;1.120\n2;0.125\n")?, [1.12, 0.125]);
    Ok(())
}

#[test]
fn what_is_wrong_or_ambiguous_is_named_with_its_place() {
    for (text, message) in [
        ("year;mass_g\n1;980\n2;1.120\n", "line 3, column mass_g: \"1.120\" may be 1.12 or 1120"),
        ("year,mass_g\n1,\"1,120\"\n", "line 2, column mass_g: \"1,120\" may be 1120 or 1.12"),
        ("year;mass_g\n1;0,5\n2;0.5\n", "line 3, column mass_g: expected a number such as 1234,5"),
        ("year,mass_g\n1,12 5\n", "line 2, column mass_g: expected a number"),
        ("year,mass_g\n1,inf\n", "line 2, column mass_g: expected a number"),
        ("year,mass_g\n1,0,5\n", "line 2: expected 2 cells"),
        ("year,mass_g,Mass g\n1,2,3\n", "more than one column mass_g"),
        ("year,weight\n1,2\n", "expected a header"),
    ] {
        let error = numbers(text).unwrap_err().to_string();
        assert!(error.contains(message), "{error}");
    }
}

fn days(cells: &[&str]) -> anyhow::Result<Vec<String>> {
    let rows = table::read(None, &format!("date\n\"{}\"", cells.join("\"\n\"")), &["date"])?;
    Ok(dates::read(&rows, 0)?.iter().map(ToString::to_string).collect())
}

#[test]
fn dates_are_read_however_they_are_spelled() -> anyhow::Result<()> {
    for cells in [
        ["1958-04-05", "1958-03-29"],
        ["1958-04-05T00:00:00Z", "1958-03-29 00:00"],
        ["1958/04/05", "1958/3/29"],
        ["19580405", "19580329"],
        ["05.04.1958", "29.3.1958"],
        ["5 Apr 1958", "29-MAR-1958"],
        ["April 5, 1958", "Mar 29, 1958"],
        ["05/04/1958", "29/03/1958"],
        ["4/5/1958 12:00:00 AM", "3/29/1958"],
    ] {
        assert_eq!(days(&cells)?, ["1958-04-05", "1958-03-29"], "{cells:?}");
    }
    assert_eq!(days(&["05.04.1958", "04/04/1958"])?, ["1958-04-05", "1958-04-04"]);
    Ok(())
}

#[test]
fn a_column_of_dates_that_does_not_tell_their_meaning_is_refused() {
    for (cells, message) in [
        (
            ["05/04/1958", "06/04/1958"],
            "line 2, column date: \"05/04/1958\" may be 1958-04-05 or 1958-05-04",
        ),
        (
            ["29/03/1958", "03/30/1958"],
            "line 3, column date: expected a date such as 1958-03-29 or 29/",
        ),
        (["1958-03-29", "29/03/58"], "line 3, column date: expected a date"),
        (["1958-02-30", "1958-03-29"], "line 2, column date: expected a date"),
    ] {
        let error = days(&cells).unwrap_err().to_string();
        assert!(error.contains(message), "{error}");
    }
}
