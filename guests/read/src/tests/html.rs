use super::*;

fn page(body: &str) -> Value {
    read(format!("<html><body>{body}</body></html>"))
}

#[test]
fn keeps_the_shape_of_the_page() {
    for (html, text) in [
        (
            "<title>t</title><script>s()</script>A &amp;\n  <b>B</b>ee<!-- c --><br>next",
            "A & Bee\nnext",
        ),
        (
            "<h1>Head</h1><p>One<p>Two</p><div>Three</div><div>Four</div>",
            "Head\n\nOne\n\nTwo\n\nThree\nFour",
        ),
        (
            "<table><tr><th>Item<th>Qty<th>Sum<tr><td>Chair<td> <td>92.10</table>",
            "Item\tQty\tSum\nChair\t\t92.10",
        ),
        (
            "<table><tr><td rowspan=2><p>a<p>b<td><p>c<td>d<tr><td><p>&nbsp;<td>e<tr><td colspan=2>f<td>g</table>",
            "a b\tc\td\n\t\te\nf\t\tg",
        ),
        ("<table><tr><td><p>One<p>Two</table>", "One\n\nTwo"),
        (
            "$19<sup>99</sup>, 1<sup>st</sup>, <s>100</s>80 <input value=typed><input type=hidden value=''>",
            "$19^99, 1st, ~~100~~80 typed",
        ),
        ("<ol start=3><li>c<ul><li>inner</ul><li>d</ol>", "3. c\n- inner\n4. d"),
        ("Yes<blockquote>You said<br>this</blockquote>", "Yes\n\n> You said\n> this"),
        ("<pre>a  b\n c</pre><noscript><i>shown</i></noscript>", "a  b\n c\n\nshown"),
    ] {
        let part = page(html);
        assert_eq!((part["text"].as_str(), warnings(&part)), (Some(text), vec![]), "{html}");
    }
}

#[test]
fn hidden_text_is_left_out_with_a_warning() {
    for hidden in [
        "<div style='DISPLAY : None'><b style='display:block'>x</b></div>",
        "<div style='display:/**/\\6e one'>x</div>",
        "<div hidden>x</div>",
        "<input type=hidden value=x>",
        "<input TYPE=HIDDEN value=x>",
        "<input type=Password value=x><input type=CHECKBOX value=x><input type=RADIO value=x>",
        "<input type=range value=x><input type=color value=x>",
        "<input type=file value=x><input type=image value=x>",
        "<input style='display:none' value=x>",
        "<svg><text display=NONE>x</text></svg>",
        "<style>.Pre{filter:opacity(0)}</style><b class=pre>x</b>",
        "<span style='visibility:hidden'>x</span>",
        "<span style='font-size:0'><i style='font-size:2em'>x</i></span>",
        "<span style='font: bold 1px/1 serif'>x</span>",
        "<span style='opacity:0'><i style='opacity:1'>x</i></span>",
        "<span style='color:#FFF'>x</span>",
        "<span style='color:rgba(0,0,0,0)'>x</span>",
        "<table bgcolor=navy><tr><td><font color='#000080'>x</font></table>",
        "<div style='max-height:0;overflow:hidden'>x</div>",
        "<div style='position:absolute;left:-9999px'>x</div>",
        "<div style='text-indent:-999em'>x</div>",
        "<div style='position:absolute;clip:rect(0,0,0,0)'>x</div>",
        "<div style='transform:scale(0)'>x</div>",
        "<style><!-- a:hover, div > .a {display:none} --></style><div><b class='z a'>x</b></div>",
        "<style>#a{display:none} .b{display:block}</style><b id=a class=b>x</b>",
        "<style>b{display:none!important}</style><b style='display:inline'>x</b>",
        "<style>@import 'y'; @media screen and (min-width:1px){[title]{display:none}}</style><b title>x</b>",
        "<p style='display:none'>x<p>",
    ] {
        let part = page(&format!("{hidden}seen"));
        assert_eq!(
            (part["text"].as_str(), warnings(&part)),
            (Some("seen"), vec!["hidden_text"]),
            "{hidden}"
        );
    }
}

#[test]
fn text_that_only_seems_hidden_is_kept() {
    for shown in [
        "<div style='font-size:0'><span style='font-size:14px'>seen</span></div>",
        "<div style='visibility:hidden'><span style='visibility:visible'>seen</span></div>",
        "<div style='background:#123'><span style='color:white'>seen</span></div>",
        "<div style='background:#fff url(dark.png);color:white'>seen</div>",
        "<div style='height:0'>seen</div>",
        "<span style='width:0;overflow:hidden'>seen</span>",
        "<p style='font-size:0'><b style='font-size:var(--size)'>seen</b>",
        "<img src=x><h1 style='position:absolute;color:#fff'>seen</h1>",
        "<div style='opacity:0.5;font-size:0.9em;margin:0 auto'>seen</div>",
        "<style>@media (max-width:480px){b{display:none}} @media print{b{display:none}}</style><b>seen</b>",
        "<style>.a{display:none}</style><b class=a style='display:inline'>seen</b>",
        "<style>i .a{display:none} b:hover{display:none}</style><b class=a>seen</b>",
    ] {
        let part = page(shown);
        assert_eq!((part["text"].as_str(), warnings(&part)), (Some("seen"), vec![]), "{shown}");
    }
}

#[test]
fn nesting_has_a_limit() {
    let nested = |depth| page(&format!("top{}deep", "<div>".repeat(depth)));
    assert_eq!(nested(2_000)["text"], "top\ndeep");
    let cut = nested(100_000);
    assert_eq!((cut["text"].as_str(), warnings(&cut)), (Some("top"), vec!["too_deep"]));
}

#[test]
fn struck_out_text_is_marked_and_a_symbol_font_shows_its_sign() {
    for (html, text) in [
        ("Pets are <s>not</s> allowed", "Pets are ~~not~~ allowed"),
        ("<del>two <b>red</b> chairs </del>one", "~~two red chairs~~ one"),
        (
            "<style>.old{text-decoration:red line-through}</style><p class=old>9</p><p class=old>8",
            "~~9~~\n\n~~8~~",
        ),
        (
            "<span style='font-family:\"Wingdings 2\"'>R</span> Yes <font face=Wingdings>o</font> No",
            "☑ Yes ☐ No",
        ),
        ("<span style='font-family:Wingdings'>Kind regards</span>", "Kind regards"),
    ] {
        assert_eq!(page(html)["text"], text);
    }
}

#[test]
fn links_that_a_person_can_see_are_listed_once() {
    let links = "<a href=' https://a.example/1'>The <b>video</b></a> <a href='https://a.example/1'>The video</a>\
        <a href='https://a.example/2'><img></a><a href='#top'>Top</a><a href='JavaScript:x()'>Run</a>\
        <a href='https://a.example/3' hidden>Hidden</a><a href='https://a.example/4'></a>";
    let expected = json!([{"text": "The video", "url": "https://a.example/1"}, {"text": "", "url": "https://a.example/2"}]);
    assert_eq!(page(links)["links"], expected);
    let many = page(
        &(0..9_000).map(|it| format!("<a href='https://a.example/{it}'>x</a>")).collect::<String>(),
    );
    assert!(
        many["warnings"][0]["code"] == "many_links" && many["links"].to_string().len() < 140_000
    );
}
