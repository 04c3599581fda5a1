//! Keeps credentials out of errors that quote the call, as when a URL is given in the wrong place.

/// Masks in `text` what looks like credentials in the process's arguments and URL variables.
pub fn conceal(mut text: String) -> String {
    let variables = ["ACKORD_STORE", "ACKORD_BROKER"].into_iter().filter_map(std::env::var_os);
    for given in std::env::args_os().skip(1).chain(variables) {
        let given = given.to_string_lossy();
        let login = login(&given).map(|login| (format!("{login}@"), "***@"));
        let parameter = given.find("password=").map(|at| (given[at..].to_owned(), "password=***"));
        for (secret, mask) in login.into_iter().chain(parameter) {
            let quoted = format!("{secret:?}");
            text = text.replace(&secret, mask).replace(&quoted[1..quoted.len() - 1], mask);
        }
    }
    text
}

/// What comes before the host. A token has no colon, and a password that was not encoded may hold any character.
fn login(given: &str) -> Option<&str> {
    let (before, _host) = given.rsplit_once('@')?;
    let login = before.split_once("://").or_else(|| before.split_once(':'))?.1;
    (!login.is_empty()).then_some(login)
}
