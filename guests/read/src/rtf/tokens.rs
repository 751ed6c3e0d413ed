//! RTF's tokens.

pub(super) enum Token<'a> {
    Open,
    Close,
    /// A control word or symbol, with its number.
    Word(&'a [u8], Option<i32>),
    /// A byte of text, in the current font's code page.
    Byte(u8),
}

pub(super) struct Tokens<'a>(pub(super) &'a [u8]);

impl<'a> Tokens<'a> {
    fn take(&mut self, count: usize) -> &'a [u8] {
        let taken;
        (taken, self.0) = self.0.split_at(count.min(self.0.len()));
        taken
    }

    fn take_while(&mut self, test: impl Fn(&u8) -> bool) -> &'a [u8] {
        self.take(self.0.iter().take_while(|byte| test(byte)).count())
    }

    fn control(&mut self) -> Token<'a> {
        let word = self.take_while(u8::is_ascii_alphabetic);
        if word.is_empty() {
            return match self.take(1) {
                b"'" => {
                    let byte = str::from_utf8(self.take(2))
                        .ok()
                        .and_then(|digits| u8::from_str_radix(digits, 16).ok());
                    Token::Byte(byte.unwrap_or(b'?'))
                }
                [literal @ (b'\\' | b'{' | b'}')] => Token::Byte(*literal),
                b"\n" | b"\r" => Token::Word(b"par", None),
                symbol => Token::Word(symbol, None),
            };
        }
        let sign = usize::from(matches!(self.0, [b'-', b'0'..=b'9', ..]));
        let digits = self.0[sign..].iter().take_while(|byte| byte.is_ascii_digit()).count();
        let number =
            str::from_utf8(self.take(sign + digits)).ok().and_then(|number| number.parse().ok());
        self.take(usize::from(self.0.starts_with(b" ")));
        if word == b"bin" {
            self.take(number.and_then(|length: i32| length.try_into().ok()).unwrap_or(0));
        }
        Token::Word(word, number)
    }
}

impl<'a> Iterator for Tokens<'a> {
    type Item = Token<'a>;

    fn next(&mut self) -> Option<Token<'a>> {
        self.take_while(|byte| matches!(byte, b'\r' | b'\n' | 0));
        Some(match *self.take(1).first()? {
            b'{' => Token::Open,
            b'}' => Token::Close,
            b'\\' => self.control(),
            byte => Token::Byte(byte),
        })
    }
}
