embedding_size: 128  # of a word's embedding, and of the vector read from its characters
hidden_size: 256  # of each direction of each LSTM layer
layers: 3
dropout: 0.33
word_dropout: 0.25  # how often a word is known by its characters alone
language_model_weight: 0.0  # of a second loss, for predicting each word's neighbours
vectors: null  # a text file of word vectors, from word2vec, GloVe or fastText
vector_encoding: utf-8  # of that file
vector_count: 200000  # how many of that file's first words the model keeps, beside those of the training set
