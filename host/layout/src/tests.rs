use super::*;

/// A page in a fixed-width font, drawn line by line. Two spaces end a span.
fn spans(page: &str) -> Vec<Span> {
    let mut spans = Vec::new();
    for (line, text) in page.lines().enumerate() {
        let mut column = 0;
        for piece in text.split("  ") {
            let (indent, length) = (piece.len() - piece.trim_start().len(), piece.chars().count());
            spans.push(Span {
                text: piece.trim_start().to_owned(),
                left: (column + indent) as f64 * 6.0,
                right: (column + length) as f64 * 6.0,
                baseline: line as f64 * 12.0,
                size: 10.0,
                drawn: Some(spans.len()),
            });
            column += length + 2;
        }
    }
    spans
}

fn read(page: &str) -> String {
    text_of(spans(page))
}

#[test]
fn a_label_stays_beside_its_value_in_whatever_order_they_are_drawn() {
    let mut spans =
        spans("Due date:    5 March\nDeposit:\nDiscount:    25.00\nBalance:     615.00");
    spans.sort_by(|a, b| a.left.total_cmp(&b.left));
    spans.iter_mut().enumerate().for_each(|(index, span)| span.drawn = Some(index));
    assert_eq!(text_of(spans), "Due date:\t5 March\nDeposit:\nDiscount:\t25.00\nBalance:\t615.00");
}

#[test]
fn an_empty_cell_keeps_its_tab() {
    let expected = "Entry\tIn\tOut\nShelves\t31.00\nTransfer\t\t12.00\n\t\t4.50";
    for page in [
        "Entry       In       Out\nShelves     31.00\nTransfer             12.00\n                     4.50",
        "Entry          In      Out\nShelves     31.00\nTransfer             12.00\n                      4.50",
        // The headings are flush left and the numbers flush right, so that none is below its heading.
        "Entry       In           Out\nShelves          31.00\nTransfer                       12.00\n                                4.50",
    ] {
        assert_eq!(read(page), expected, "{page}");
    }
    let without_headings =
        "Transfer             12.00\nShelves     31.00\nFee                   1.00";
    assert_eq!(read(without_headings), "Transfer\t\t12.00\nShelves\t31.00\nFee\t\t1.00");
}

#[test]
fn a_table_does_not_take_its_columns_from_the_one_above() {
    let page = "To: Ann                             No. 7\n\nItem     Count     Price     Sum\nLamp     2                   9.00";
    assert_eq!(read(page), "To: Ann\tNo. 7\n\nItem\tCount\tPrice\tSum\nLamp\t2\t\t9.00");
}

#[test]
fn columns_of_prose_are_read_one_after_the_other() {
    let page = "\
The terms of our shop, which hold for every order that is placed
Goods may be sent back within     We repay the price within
thirty days of the day on which   one week of the day on which
they came to your door.           the goods reach our store.


Fee                               4.50
Tax                               0.90";
    let text = read(page).replace('\n', " ");
    assert!(text.starts_with("The terms of our shop"), "{text}");
    assert!(
        text.contains("within thirty days of the day on which they came to your door."),
        "{text}"
    );
    assert!(text.ends_with("on which the goods reach our store.  Fee\t4.50 Tax\t0.90"), "{text}");
}

#[test]
fn a_table_of_long_texts_is_read_across() {
    let page = "\
Oak shelf with brass fittings    Left at the rear entrance
Pine table with two drawers      Signed for by a neighbour
Steel lamp with a green shade    Collected from our store";
    assert_eq!(
        read(page).lines().nth(1),
        Some("Pine table with two drawers\tSigned for by a neighbour")
    );
}

#[test]
fn blocks_whose_lines_do_not_line_up_stay_apart() {
    let mut page = spans("Ann Lee\n4 Mill Road\nLeeds");
    for mut span in
        spans("                 Example Ltd\n                 Dock Street\n                 Hull")
    {
        (span.baseline, span.drawn) = (span.baseline * 1.25, span.drawn.map(|it| it + 100));
        page.push(span);
    }
    assert_eq!(text_of(page), "Ann Lee\n4 Mill Road\nLeeds\n\nExample Ltd\nDock Street\nHull");
}

#[test]
fn hebrew_and_arabic_come_in_reading_order() {
    let backwards = |text: &str| text.chars().rev().collect::<String>();
    let line = format!("{} 1,204.50 {}", backwards("שקלים"), backwards("שילמתי"));
    assert_eq!(read(&line), "שילמתי 1,204.50 שקלים");
    let row = format!("90    ({}) {}", backwards("לבן"), backwards("כיסא"));
    assert_eq!(read(&row), "כיסא (לבן)\t90");
    assert_eq!(read("\u{fee1}\u{fefc}\u{feb3}"), "سلام");
    assert_eq!(read(&format!("Signed by {} today", backwards("דן לוי"))), "Signed by דן לוי today");
}

#[test]
fn no_text_is_lost_however_it_is_scattered() {
    for seed in 0..200_u64 {
        let mut random = fastrand::Rng::with_seed(seed);
        let span = |index: usize| {
            let (left, size) = (random.f64() * 500.0, 4.0 + random.f64() * 12.0);
            let text = [format!("<{index}>"), format!("some long words of prose <{index}>")];
            let (right, baseline) = (left + random.f64() * 120.0, random.f64() * 400.0);
            Span { text: text[index % 2].clone(), left, right, baseline, size, drawn: Some(index) }
        };
        let text = text_of((0..80).map(span).collect());
        assert!((0..80).all(|index| text.matches(&format!("<{index}>")).count() == 1), "{seed}");
    }
}

#[test]
fn two_addresses_stay_apart_and_labels_without_colons_do_not() {
    let drawn_by_side = |page| {
        let mut spans = spans(page);
        spans.sort_by(|a, b| a.left.total_cmp(&b.left));
        spans.iter_mut().enumerate().for_each(|(index, span)| span.drawn = Some(index));
        text_of(spans)
    };
    let addresses = "Ann Lee         Bo Ek\n4 Mill Road     9 Dock Street\nLeeds           Hull";
    assert_eq!(
        drawn_by_side(addresses),
        "Ann Lee\n4 Mill Road\nLeeds\n\nBo Ek\n9 Dock Street\nHull"
    );
    assert_eq!(drawn_by_side("Name     Ann Lee\nTown     Leeds"), "Name\tAnn Lee\nTown\tLeeds");
}

#[test]
fn two_headings_that_stand_close_together_are_still_two_columns() {
    let page = "Item     Unit price Off     Sum\nLamp     4.50       10%     4.05\nDesk     9.00               9.00";
    assert_eq!(
        read(page),
        "Item\tUnit price Off\t\tSum\nLamp\t4.50\t10%\t4.05\nDesk\t9.00\t\t9.00"
    );
}

#[test]
fn a_narrow_gap_separates_cells_where_other_rows_have_it_too() {
    let page = "Date    Entry     Charged  Paid      Balance\n\
                01.02.  Shelves   310.00             310.00\n\
                11.02.                     1,195.00  0.00";
    let expected = "Date\tEntry\tCharged\tPaid\tBalance\n01.02.\tShelves\t310.00\t\t310.00\n11.02.\t\t\t1,195.00\t0.00";
    assert_eq!(read(page), expected);
    assert_eq!(
        read("It was late.  We are sorry\nto have kept you."),
        "It was late. We are sorry\nto have kept you."
    );
}

#[test]
fn two_text_boxes_with_space_after_each_paragraph_stay_apart() {
    let mut page = spans("Hall 1          Gate 3\nHall 2          Gate 4");
    page.sort_by(|a, b| a.left.total_cmp(&b.left));
    for (index, span) in page.iter_mut().enumerate() {
        (span.drawn, span.baseline) = (Some(index), span.baseline * 1.9);
    }
    assert_eq!(
        Vec::from_iter(text_of(page).split("\n\n")),
        ["Hall 1", "Hall 2", "Gate 3", "Gate 4"]
    );
}
