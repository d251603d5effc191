"""Write a corpus in the forms that other tools train on."""
