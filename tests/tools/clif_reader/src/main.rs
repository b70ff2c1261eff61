//! Parses the CLIF on standard input with Cranelift's own reader, and prints what it understood.

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let text = std::io::read_to_string(std::io::stdin())?;
    for function in cranelift_reader::parse_functions(&text)? {
        println!("{function}");
    }
    Ok(())
}
