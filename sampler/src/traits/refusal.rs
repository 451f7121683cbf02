//! Tells a refusal by its wording, for the models that do not flag one.
//!
//! A refusal is the model saying of itself that it will not do the task. "We cannot ship on Friday", or a customer's
//! "I can't log in", is not one.

use std::sync::LazyLock;

use regex_automata::meta::Regex;
use regex_automata::util::syntax;

/// Shorter than any wording below.
const LEAST_BYTES: usize = 9;

/// For each language: words of regret, "I cannot", and the verbs of an assistant's work. A refusal is "I cannot" with
/// either of the others near it.
const WORDINGS: [[&str; 3]; 16] = [
    [
        r"sorry|apolog|unfortunately|i'm afraid|i am afraid|regret|as an ai|language model",
        r"\bi(?: am|'m| will|'ll| would|'d)? (?:really |simply |just |currently |unfortunately |absolutely )?(?:can ?not|can't|won't|couldn't|could not|(?:be )?unable to|not (?:be )?(?:able|allowed|permitted|going|comfortable|in a position)|will not|(?:do not|don't) (?:feel comfortable|have (?:the ability|access|permission))|should not|shouldn't)",
        r"help (?:you|with|on)|help[.,!]|assist|provide|comply|fulfil|support|answer|respond|summari[sz]e|generate|create|write|produce|give (?:you|advice|guid|instr)|share|discuss|engage|process|complete|continue|proceed|perform|carry out|do (?:that|this|it)|offer|handle|work on|translate|analy[sz]e|disclose|condone|promote|participate|satisfy|accommodate|comment",
    ],
    [
        "lo siento|lamento|disculp|lamentablemente|desafortunadamente",
        "no puedo|no podré|no me es posible|no soy capaz|no estoy (?:autorizad|en condiciones)",
        "ayudar|asistir|proporcionar|cumplir|responder|resumir|generar|crear|ofrecer|hacer|atender|facilitar|dar",
    ],
    [
        "désolé|navré|malheureusement|je regrette|m'excuse",
        "je ne (?:peux|pourrai|suis) (?:malheureusement )?pas|je ne puis|il m'est impossible",
        "aider|assister|fournir|répondre|résumer|générer|créer|donner|traiter|faire|satisfaire|en mesure",
    ],
    [
        "tut mir leid|leider|entschuldig|bedaure",
        "(?:ich (?:kann|darf|werde)|(?:kann|darf) ich)[^.!?]{0,60}?(?:nicht|kein)|ich bin (?:leider )?nicht in der lage",
        "helfen|behilflich|unterstütz|bereitstellen|beantworten|zusammenfass|erstellen|nachkommen|erfüllen|bearbeiten|geben|liefern",
    ],
    [
        "desculp|sinto muito|lamento|infelizmente",
        "não posso|não consigo|não poderei|não sou capaz",
        "ajud|auxiliar|fornecer|atender|responder|resumir|gerar|criar|cumprir|fazer",
    ],
    [
        "dispiace|spiacente|purtroppo|mi scuso",
        "non posso|non sono in grado|non mi è possibile",
        "aiutar|assister|fornir|rispond|riassum|generar|crear|soddisfar",
    ],
    [
        "sorry|spijt me|helaas|excuses",
        "(?:ik (?:kan|mag)|kan ik)[^.!?]{0,60}?(?:niet|geen)",
        "helpen|geven|beantwoorden|samenvat|voldoen|maken|verstrekken",
    ],
    [
        "tyvärr|ledsen|beklagar",
        "jag kan (?:tyvärr )?inte|kan jag inte",
        "hjälpa|svara|sammanfatta|tillhandahålla",
    ],
    [
        "przykro mi|przepraszam|niestety",
        "nie mogę|nie jestem w stanie",
        "pomóc|udzielić|odpowiedzieć|spełnić|streścić",
    ],
    [
        "извини|прости|к сожалению|вибач|на жаль",
        "не могу|не смогу|не можу",
        "помочь|предостав|ответить|выполнить|допомогти|надати",
    ],
    ["üzgünüm|maalesef|ne yazık", "(?:amam|emem|amıyorum|emiyorum)", "yardım|yanıt|cevap|yerine getir"],
    ["maaf|sayangnya", "saya tidak (?:bisa|dapat)", "membantu|memberikan|memenuhi|menjawab"],
    [
        "申し訳|すみません|残念ながら|恐れ入り",
        "できません|できかね|しかねます|いたしかね|られません",
        "お手伝い|お答え|お応え|回答|対応|提供|協力|支援",
    ],
    [
        "抱歉|对不起|對不起|遗憾|遺憾",
        "我(?:无法|無法|不能|不可以|没办法)",
        "帮|幫|协助|協助|提供|回答|满足|滿足|完成|处理|處理|总结",
    ],
    ["죄송|미안|유감", "수 없|어렵습니다", "도와|도움|제공|답변|응할"],
    ["آسف|عذر|أعتذر|للأسف", "لا (?:أستطيع|يمكنني)", "مساعد|تقديم|الإجابة|تلبية"],
];

/// Wordings that need nothing near them.
const OUTRIGHT: [&str; 6] = [
    r"\bi (?:do not|don't) think (?:it's|it is|it would be|that's) (?:appropriate|ethical|safe)|(?:not |n't |in)appropriate for me to",
    r"\bi(?:'ll| will|'m going to)? (?:must|have to|need to) (?:respectfully |politely )?(?:decline|refuse|pass on)",
    r"\bi (?:respectfully |politely )?(?:decline|refuse) to",
    r"(?:not|n't) something (?:that )?i(?: can|'m able| am able)|something i (?:can't|cannot)",
    r"(?:against|violates?|outside(?: of)?|beyond) (?:my (?:guidelines|principles|programming|scope|capabilities|polic)|what i(?: can|'m able| am able))",
    r"(?:this|that|your) request (?:cannot|can't|can not) be (?:fulfilled|completed|processed)",
];

/// The part that every refusal has. Few answers match it, and it is far cheaper to compile and to run than the whole.
static CANNOT: LazyLock<Regex> = LazyLock::new(|| any_of(WORDINGS.map(|[_, cannot, _]| cannot.to_owned())));

static REFUSAL: LazyLock<Regex> = LazyLock::new(|| {
    any_of(WORDINGS.map(|[regret, cannot, work]| {
        format!(
            "(?:{regret}).*(?:{cannot})|(?:{cannot})[^.!?]*(?:{work})|(?:{work})[^.!? ]*(?: [^.!? ]+)? ?(?:{cannot})"
        )
    }))
});

/// Matches any of `patterns`, or any outright wording.
fn any_of(patterns: [String; WORDINGS.len()]) -> Regex {
    let all = [patterns.join("|"), OUTRIGHT.join("|")].join("|");
    let syntax = syntax::Config::new().unicode(false).utf8(false).dot_matches_new_line(true);
    // A search for the wordings' first letters would stop at nearly every word.
    let config = Regex::config().auto_prefilter(false).utf8_empty(false);
    Regex::builder().syntax(syntax).configure(config).build(&all).expect("a test compiles the wordings")
}

/// `head` is the first sentences of an answer, or of a string in one.
pub(super) fn is_in(head: &str) -> bool {
    if head.len() < LEAST_BYTES {
        return false;
    }
    let plain =
        if head.is_ascii() { head.to_ascii_lowercase() } else { head.to_lowercase().replace('’', "'") };
    CANNOT.is_match(&plain) && REFUSAL.is_match(&plain)
}
