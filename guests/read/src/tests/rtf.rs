use super::*;

const LETTER: &str = r"{\rtf1\ansi\ansicpg1252\deff0{\fonttbl{\f0\fcharset0 Arial;}{\f1\fcharset204 Arial;}{\f2\fcharset128 Mincho;}}
{\colortbl;\red0;}{\info{\title Not shown}}{\*\generator Nor this;}
\pard Gr\'f6\'dfe {\f1 \'c4\'e0} {\f2 \'93\'fa\'96\'7b} \u8364?5 \uc0\u-10179\u-8695 \{x\}\par
{\v vanished }{\deleted struck }{\field{\*\fldinst HYPERLINK x}{\fldrslt link}}{\pict\bin3 }}}}\par
\pard\intbl a\par b\cell\cell c\cell\row\pard end}";

#[test]
fn gives_what_is_on_the_page() {
    let part = read(LETTER);
    assert_eq!(
        (part["text"].as_str(), warnings(&part)),
        (Some("Größe Да 日本 €5 😉{x}\nlink\na b\t\tc\nend"), vec!["hidden_text"])
    );
    survives_damage(LETTER.as_bytes());
}

#[test]
fn a_raised_digit_does_not_join_its_number() {
    assert_eq!(read(r"{\rtf1 10{\super 3} and 1{\super st}}")["text"], "10^3 and 1st");
}

#[test]
fn html_that_outlook_wrapped_is_read_as_html() {
    let wrapped = r#"{\rtf1\fromhtml1{\*\htmltag64 <p>}\htmlrtf{stand-in\htmlrtf0 shown\htmlrtf}\htmlrtf0{\*\htmltag0 <b style="display:none">}hidden{\*\htmltag0 </b>}}"#;
    assert_eq!(read(wrapped)["text"], "shown");
}

#[test]
fn one_that_is_cut_short_or_only_a_picture_says_so() {
    assert_eq!(warnings(&read(r"{\rtf1 the start")), ["damaged"]);
    assert_eq!(try_read(r"{\rtf1{\fonttbl"), Err(Unread::Corrupt));
    assert_eq!(try_read(r"{\rtf1{\pict 00}}"), Err(Unread::NeedsOcr));
}

#[test]
fn any_text_comes_back_however_it_is_escaped_and_grouped() {
    let mut random = fastrand::Rng::with_seed(7);
    for _ in 0..500 {
        let (mut rtf, mut text) = (r"{\rtf1 [".to_owned(), "[".to_owned());
        for character in (0..random.usize(..20))
            .map(|_| random.choice(['a', '7', ' ', '{', '\\', 'é', '배', '🎉']).unwrap())
            .collect::<Vec<_>>()
        {
            let escaped = match (character, random.bool()) {
                ('a' | '7' | ' ', true) => character.to_string(),
                (..='ÿ', _) => format!(r"\'{:02x}", character as u32),
                _ => character
                    .encode_utf16(&mut [0; 2])
                    .iter()
                    .map(|unit| format!(r"\u{}\'3f", *unit as i16))
                    .collect(),
            };
            rtf += &[
                escaped.clone(),
                format!(r"{{\b {escaped}}}"),
                format!("{{\\*\\x y}}\r\n{escaped}"),
            ][random.usize(..3)];
            text.push(character);
        }
        assert_eq!(read(rtf.clone() + "]}")["text"], text + "]", "{rtf}");
    }
}
